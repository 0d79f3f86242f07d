"""Provenance in bundles."""

import json

from tests.airgap.commands import report
from tests.support.attestations import add_attested, attestation, skip_signatures
from tests.support.dists import wheel


async def test_bundles_carry_provenance_and_a_later_one_makes_up_for_a_failure(
    gap, upstream, monkeypatch
):
    skip_signatures(monkeypatch)
    public, late, private = wheel("public"), wheel("late"), wheel("private")
    bodies = {dist: add_attested(upstream, dist) for dist in (public, late)}
    await gap.hold(public, late)
    await gap.near.upload(private, attestations=json.dumps([attestation(private)]))
    bodies[private] = (await gap.near.get(f"{private.path('main')}/provenance")).body
    upstream.script(f"/integrity/{late.filename}", 404)
    (warning,) = (await report(*gap.exporting("1.tar")))["warnings"]
    assert late.filename in warning
    await report(*gap.importing("1.tar"))
    assert (await gap.far.get(f"{late.path('main')}/provenance")).status == 503
    assert (await gap.carry("2.tar", "--since", gap.folder / "1.tar"))["changes"] == 1
    for dist, body in bodies.items():
        reply = await gap.far.get(f"{dist.path('main')}/provenance")
        assert (reply.status, reply.body) == (200, body)
