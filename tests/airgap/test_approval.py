import csv
import fcntl
import io
import json
import random
import shutil

import pytest

from tests.airgap.commands import contents, report, wheelgate
from tests.airgap.test_prefetch import uv_lock
from tests.support.dists import sdist, wheel
from wheelgate.airgap.bundles import reader, signing
from wheelgate.airgap.bundles.keys import create_key
from wheelgate.core.errors import Conflict, Invalid
from wheelgate.formats import bundles

LIB, SOURCE = wheel("lib", fields="License: =MIT"), sdist("other")


def quiet(*_):
    pass


@pytest.fixture
async def gap(gap, upstream):
    upstream.add(LIB, SOURCE)
    await gap.hold(LIB, SOURCE)
    gap.second, gap.second_trust, gap.second_name = create_key(str(gap.folder / "security"))
    return gap


async def test_show_lists_each_file_in_every_format_with_no_store(gap):
    (gap.near.folder / "uv.lock").write_text(uv_lock(LIB))
    await wheelgate(gap.near, "prefetch", "uv.lock")
    await wheelgate(*gap.exporting("1.tar"))
    show = gap, "bundle", "show", "1.tar"
    before = set(gap.folder.iterdir())

    table = (await wheelgate(*show)).out
    assert "Signatures: not checked" in table
    assert LIB.sha256 in table
    rows = csv.DictReader(io.StringIO((await wheelgate(*show, "--format", "csv")).out))
    added = [row for row in rows if row["Action"] == "add"]
    assert [(r["Type"], r["SHA-256"], r["Licence"], r["Advisories"]) for r in added] == [
        ("wheel", LIB.sha256, "'=MIT", "not checked"),
        ("sdist", SOURCE.sha256, "unknown", "not checked"),
    ]
    assert [row["Asked for by"].rpartition("/")[2] for row in added] == ["uv.lock", ""]
    bom = json.loads((await wheelgate(*show, "--format", "cyclonedx")).out)
    assert [c["hashes"][0]["content"] for c in bom["components"]] == [LIB.sha256, SOURCE.sha256]
    assert {"name": "wheelgate:signatures", "value": "not checked"} in bom["metadata"]["properties"]

    checked = await report(*show, "--trust", gap.trust, "--trust", gap.second_trust)
    assert checked["checked_against"] == [*checked["bundle"]["signers"], gap.second_name]
    assert "not trusted" in (await wheelgate(*show, "--trust", gap.second_trust, code=1)).err
    assert set(gap.folder.iterdir()) == before


async def test_a_dry_run_shows_the_same_and_records_nothing(gap):
    await gap.near.publish(wheel("ours"))
    await wheelgate(*gap.exporting("1.tar"))
    await wheelgate(gap.near, "block", "ours", "--hosted", "--reason", "bad")
    options = "--since", gap.folder / "1.tar", "--offline"
    before = await contents(gap.near)
    planned = await report(*gap.exporting("2.tar", *options, "--dry-run"))
    assert await contents(gap.near) == before
    assert not list(gap.folder.glob("*2.tar*"))
    await wheelgate(*gap.exporting("2.tar", *options))
    assert (await report(gap, "bundle", "show", "2.tar"))["changes"] == planned["changes"]
    assert [change["action"] for change in planned["changes"]] == ["withdraw", "block", "hide"]
    everything = await report(gap, "bundle", "show", "2.tar", "--all")
    assert LIB.filename in [c["filename"] for c in everything["changes"] if c["is_restated"]]


@pytest.mark.parametrize("split", [(), ("--split", "1024")])
async def test_two_different_trusted_keys_are_required(gap, split):
    await wheelgate(*gap.exporting("1.tar", *split))
    both = *gap.importing("1.tar"), "--require", "2", "--trust", gap.second_trust
    assert not (await report(gap, "bundle", "sign", "1.tar", "--key", gap.key))["is_new"]
    stranger, _, _ = create_key(str(gap.folder / "stranger"))
    await wheelgate(gap, "bundle", "sign", "1.tar", "--key", stranger)
    assert "and has 1" in (await wheelgate(*both, code=1)).err

    for is_new in (True, False):
        signed = await report(gap, "bundle", "sign", "1.tar", "--key", gap.second)
        assert signed["is_new"] == is_new
    copy = shutil.copy(gap.second_trust, gap.folder / "copy.pub")
    twice = "verify", "1.tar", "--require", "2", "--trust", gap.second_trust, "--trust", copy
    assert "--trust gives 1" in (await wheelgate(gap, "bundle", *twice, code=1)).err
    assert len((await report(*both))["bundle"]["signers"]) == 2
    assert await gap.far.is_ok(LIB.path("main"))


async def test_signing_refuses_what_is_damaged_busy_or_full(gap):
    await wheelgate(*gap.exporting("1.tar"))
    path = gap.folder / "1.tar"
    whole = path.read_bytes()
    path.write_bytes(damaged := whole.replace(LIB.data, LIB.data[::-1]))
    with pytest.raises(Invalid, match="fails its hash"):
        signing.sign(path, gap.second, [], quiet)
    assert path.read_bytes() == damaged
    path.write_bytes(whole)
    with path.open() as held, pytest.raises(Conflict):
        fcntl.flock(held, fcntl.LOCK_EX)
        signing.sign(path, gap.second, [], quiet)
    pairs = [create_key(str(gap.folder / f"key{n}")) for n in range(5)]
    for key, _, _ in pairs:
        signing.sign(path, key, [gap.trust], quiet)
    with pytest.raises(Invalid, match="at most 5"):
        signing.sign(path, gap.second, [], quiet)
    reader.verify(path, [gap.trust, *(public for _, public, _ in pairs)], quiet, 6)

    signed, seeded = path.read_bytes(), random.Random(2)
    assert signed[1024:] == whole[1024:]
    for n in seeded.sample(range(1024), 100):
        path.write_bytes(signed[:n] + bytes([signed[n] ^ 1]) + signed[n + 1 :])
        with pytest.raises(Invalid):
            reader.verify(path, [gap.trust], quiet)


FILE = bundles.CachedEntry("pypi", "lib", LIB.filename, "-", LIB.sha256, 1)
BLOB = bundles.Member("blobs", LIB.sha256, 1)


@pytest.mark.parametrize(
    "fields",
    [
        {"unchanged": [FILE]},
        {"since": "0" * 64, "unchanged": [FILE], "members": [BLOB]},
        {"changed": [FILE, FILE]},
    ],
)
def test_a_manifest_cannot_carry_more_than_it_lists(fields):
    manifest = bundles.Manifest(source="0" * 64, sequence=1, **fields)
    with pytest.raises(Invalid):
        bundles.decode_manifest(bundles.encode_manifest(manifest))


async def test_status_and_metrics_give_the_last_import(gap):
    assert await report(gap.far, "bundle", "status") == []
    assert b"bundle_age" not in (await gap.far.get("/-/metrics")).body
    carried = await gap.carry("1.tar")
    (status,) = await report(gap.far, "bundle", "status")
    assert (status["id"], status["signers"]) == (carried["id"], carried["signers"])
    assert status["created"] == carried["created"] <= status["imported"]
    assert carried["id"][:12] in (await wheelgate(gap.far, "bundle", "status")).out
    metrics = (await gap.far.get("/-/metrics")).body
    assert b"\nwheelgate_bundle_age_seconds " in metrics
    assert b"\nwheelgate_bundle_imported_timestamp_seconds " in metrics
