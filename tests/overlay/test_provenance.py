"""Attestations: uploaded, passed on from an upstream, and required by policy."""

import io
import json
import tarfile
from dataclasses import replace

import pytest

from tests.support.attestations import add_attested, attestation, skip_signatures
from tests.support.dists import Dist, wheel
from tests.support.gateway import standard
from wheelgate.config.loading import pypi_url

POLICY = '[index.main.policy]\nprovenance = "no-downgrade"'
LIB = wheel("lib")


def provenance_path(dist, index="main"):
    return f"{dist.path(index)}/provenance"


async def test_an_upload_s_attestations_are_served_also_after_promotion(nodes, monkeypatch):
    skip_signatures(monkeypatch)
    more = "[index.staging]\nhosted = true\n[index.other]\nhosted = true"
    gate, _ = await nodes(top='public_url = "https://gate.example/py"', more=more)
    sent = attestation(LIB)
    assert (await gate.upload(LIB, "staging", attestations=json.dumps([sent]))).status == 200
    assert (await gate.upload(LIB, "other", attestations="[]")).status == 200
    await gate.command("promote", "staging", "local", "lib", "1.0")
    listed = (await gate.files("lib"))[LIB.filename]
    assert listed["provenance"] == f"https://gate.example/py{provenance_path(LIB)}"
    (bundle,) = (await gate.get(provenance_path(LIB))).json()["attestation_bundles"]
    assert bundle["attestations"] == [sent]
    assert (await gate.get(provenance_path(LIB), token=None)).status == 401
    assert "provenance" not in (await gate.files("lib", "other"))[LIB.filename]
    assert (await gate.get(provenance_path(LIB, "other"))).status == 404


async def test_an_upload_with_a_bad_attestation_stores_nothing(gate):
    for sent, cause in (
        ([attestation(wheel("lib", "2"))], "is for 'lib-2-py3-none-any.whl'"),
        ([attestation(wheel("lib", salt="x"))], "other bytes"),
        ([attestation(LIB)], "does not verify"),
        ({"version": 1}, "cannot be read"),
        (["x" * 2**20], "larger than"),
    ):
        reply = await gate.upload(LIB, attestations=json.dumps(sent))
        assert reply.status in (400, 413) and cause in reply.text
    assert (await gate.simple("lib", "local")).status == 404


async def test_an_upstream_s_provenance_is_checked_and_kept(gate, upstream):
    wrong = wheel("lib", "2")
    body = add_attested(upstream, LIB)
    add_attested(upstream, wrong, about=LIB)
    assert (await gate.get(provenance_path(wrong))).status == 502
    assert (await gate.get(provenance_path(LIB))).body == body
    assert await gate.is_ok(LIB.path("main"))
    await gate.restart(standard(upstream.url, top="offline = true"))
    await upstream.stop()
    assert (await gate.get(provenance_path(LIB))).body == body


async def test_no_downgrade(serve, upstream, monkeypatch):
    skip_signatures(monkeypatch)
    gate = await serve(main=POLICY)
    # In the order of upload: the last is a new file with an old number.
    releases = {"1": None, "2": "a/lib", "3": None, "4": "b/lib", "5": "b/lib", "6": "A/lib"}
    for day, (version, repository) in enumerate((releases | {"0.5": None}).items(), 1):
        when = {"upload_time": f"2024-01-0{day}T00:00:00Z"}
        if repository:
            add_attested(upstream, wheel("lib", version), repository, **when)
        else:
            upstream.add(wheel("lib", version), **when)
    for version, cause in (("3", "no attestation"), ("5", "git.example/b/lib")):
        reply = await gate.get(wheel("lib", version).path("main"))
        assert reply.status == 403 and cause in reply.text
    assert await gate.versions("lib") == ["1", "2", "6"]
    waiver = {"index": "main", "rule": "lib==3", "reason": "Asked them", "for": "1d"}
    assert (await gate.request("POST", "/-/api/waive", json=waiver)).status == 200
    assert await gate.versions("lib") == ["1", "2", "3", "6"]
    await gate.restart(standard(upstream.url, main=f'{POLICY}\nprovenance_exempt = ["lib<4"]'))
    assert await gate.versions("lib") == ["0.5", "1", "2", "3", "4", "5"]


async def test_no_downgrade_serves_nothing_that_it_cannot_verify(serve, upstream):
    gate, lost = await serve(main=POLICY), wheel("lost")
    add_attested(upstream, LIB)
    upstream.add(lost, provenance=f"{upstream.base}/nowhere")
    assert "does not verify" in (await gate.get(LIB.path("main"))).text
    assert (await gate.get(lost.path("main"))).status == 502


@pytest.mark.services
async def test_a_real_attestation_verifies_until_its_file_is_changed(serve):
    """Not every index serves provenance, so it is taken from an sdist that ships some."""
    from pypi_attestations import Distribution, Provenance

    gate = await serve(standard(pypi_url(), main=POLICY).replace("main.policy", "local.policy"))
    name = "pypi_attestations-0.0.19.tar.gz"
    folder = "/packages/pypi/pypi-attestations/-"
    carrier = await gate.get(f"{folder}/pypi_attestations-0.0.31.tar.gz")
    with tarfile.open(fileobj=io.BytesIO(carrier.body)) as archive:
        real = json.load(
            archive.extractfile(f"pypi_attestations-0.0.31/test/assets/{name}.provenance")
        )
    (bundle,) = real["attestation_bundles"]
    dist = Dist("pypi-attestations", "0.0.19", name, (await gate.get(f"{folder}/{name}")).body, b"")
    changed = replace(dist, data=dist.data[:4] + b"\1\2\3\4" + dist.data[8:])
    sent = bundle["attestations"][0]
    restated = sent["envelope"] | {"statement": attestation(changed)["envelope"]["statement"]}
    for claim, cause in ((sent, "other bytes"), (sent | {"envelope": restated}, "does not verify")):
        reply = await gate.upload(changed, attestations=json.dumps([claim]))
        assert reply.status == 400 and cause in reply.text
    reply = await gate.upload(dist, attestations=json.dumps(bundle["attestations"]))
    assert reply.status == 200, reply.text
    assert await gate.is_ok(dist.path("local"))
    body = (await gate.get(provenance_path(dist))).body
    (served,) = Provenance.model_validate_json(body).attestation_bundles
    assert served.publisher.repository == bundle["publisher"]["repository"]
    file = Distribution(name=name, digest=dist.sha256)
    served.attestations[0].verify(served.publisher, file, offline=True)
