"""deny_licenses, and blocks of files that are listed with no SHA-256."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.dists import metadata_text, sdist, wheel
from wheelgate.core.errors import ConfigError
from wheelgate.formats.licenses import Declared, DeniedLicenses, declared_in

POLICY = '[index.main.policy]\ndeny_licenses = ["GPL-3.0", "agpl-*"]'
GPL, MIT = "License-Expression: GPL-3.0-only", "License-Expression: MIT"
GPL_CLASSIFIER = "Classifier: License :: OSI Approved :: GNU General Public License v3 (GPLv3)"


@pytest.mark.parametrize(
    ("fields", "is_denied"),
    [
        ("", False),
        (GPL, True),
        ("License-Expression: gpl-3.0+", True),
        ("License-Expression: LGPL-3.0-only", False),
        ("License-Expression: GPL-3.0-or-later WITH GCC-exception-3.1", True),
        ("License-Expression: MIT OR MIT AND AGPL-3.0-only", False),
        ("License-Expression: (MIT OR GPL-3.0", True),
        ("License: GPL-3.0", True),
        ("License: GPLv3", True),
        (GPL_CLASSIFIER, True),
        (f"License: MIT\n{GPL_CLASSIFIER}", True),
        (f"License: MIT or GPL-3.0\n{GPL_CLASSIFIER}", False),
        (f"{MIT}\n{GPL_CLASSIFIER}", False),
        ("Classifier: License :: Other/Proprietary License", True),
        ("Classifier: License :: OSI Approved :: MIT License", False),
    ],
)
def test_what_is_denied(fields, is_denied):
    denied = DeniedLicenses(["GPL-3.0", "agpl-*", "license::Other/Proprietary License"])
    for ending in (b"\n", b"\r\n"):
        metadata = metadata_text("lib", "1", fields=fields).replace(b"\n", ending)
        assert bool(denied.denial(declared_in(metadata))) == is_denied


def _joined(left, right, is_choice):
    passes = (any if is_choice else all)((left[1], right[1]))
    return f"({left[0]} {'OR' if is_choice else 'AND'} {right[0]})", passes


@given(
    st.recursive(
        st.sampled_from([("MIT", True), ("GPL-3.0-only", False)]),
        lambda inner: st.builds(_joined, inner, inner, st.booleans()),
    )
)
def test_expressions_follow_boolean_logic(case):
    assert (DeniedLicenses(["GPL-*"]).denial(Declared(case[0])) is None) == case[1]


@pytest.mark.parametrize("entry", ["GPLv3", "MIT OR GPL-3.0", ""])
async def test_an_entry_that_could_match_nothing_is_refused(serve, entry):
    with pytest.raises(ConfigError, match="deny_licenses"):
        await serve(main=f'[index.main.policy]\ndeny_licenses = ["{entry}"]')


async def test_a_page_reads_few_files_and_the_rest_are_judged_when_asked_for(nodes, upstream):
    gate, other = await nodes(main=POLICY)
    dists = [wheel("lib", f"{n}.0", fields=GPL if n in (1, 20) else MIT) for n in range(1, 21)]
    old_sdist = sdist("lib", "0.1", fields=GPL)
    upstream.add(*dists, old_sdist, sdist("lib", "20.0", fields=GPL))
    assert await gate.versions("lib") == ["0.1", *(f"{n}.0" for n in range(1, 20))]
    assert len(upstream.asked("/packages/")) == 5
    for path in (
        dists[0].path("main") + ".metadata",
        dists[0].path("main"),
        old_sdist.path("main"),
    ):
        reply = await gate.get(path)
        assert (reply.status, "deny_licenses: GPL-3.0-only" in reply.text) == (403, True)
    asked = len(upstream.asked("/packages/"))
    await other.restart()
    for node in (gate, other):
        assert await node.versions("lib") == [f"{n}.0" for n in range(2, 20)]
    assert len(upstream.asked("/packages/")) == asked
    waiver = {"index": "main", "rule": "lib==20.0", "reason": "Agreed", "for": "1d"}
    assert (await gate.request("POST", "/-/api/waive", json=waiver)).status == 200
    assert await gate.is_ok(dists[-1].path("main"))
    assert (await gate.versions("lib"))[-1] == "20.0"
    assert not await gate.is_ok(dists[0].path("main"))


async def test_a_file_whose_licence_cannot_be_learnt_is_not_served(serve, upstream):
    gate, dist = await serve(main=POLICY), wheel("lib", fields=MIT)
    upstream.add(dist)
    blobs, upstream.blobs = upstream.blobs, {}
    assert await gate.versions("lib") == ["1.0"]
    assert (await gate.request("HEAD", dist.path("main"))).status == 502
    upstream.blobs = blobs
    assert await gate.is_ok(dist.path("main"))


async def test_hosted_files_are_judged_too(serve):
    gate = await serve(main=POLICY)
    await gate.publish(wheel("acme", "1", fields=MIT), sdist("acme", "2", fields=GPL))
    assert await gate.versions("acme") == ["1"]


@pytest.mark.parametrize("headers", [{}, {"Range": "bytes=0-99"}])
async def test_a_hash_block_stops_the_first_download_of_a_hashless_file(gate, upstream, headers):
    good, bad = wheel("lib", "1"), wheel("lib", "2")
    upstream.add(good, bad, hashes={})
    block = {"rule": f"sha256:{bad.sha256}", "reason": "Steals tokens"}
    assert (await gate.request("POST", "/-/api/block", json=block)).status == 200
    assert (await gate.get(bad.path("main", "-"), headers=headers)).status == 403
    assert (await gate.get(good.path("main", "-"))).body == good.data
    assert await gate.versions("lib") == ["1"]
