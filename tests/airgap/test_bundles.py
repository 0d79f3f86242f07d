import os
import random
import sys
import tarfile

import pytest

from tests.airgap.commands import blob_of, contents, damage, report, wheelgate
from tests.airgap.test_prefetch import uv_lock
from tests.support.dists import sdist, wheel
from tests.support.gateway import standard
from tests.support.programs import install, run
from wheelgate.airgap.bundles.importer import import_bundle
from wheelgate.airgap.bundles.keys import create_key, signing_key
from wheelgate.core.errors import Invalid
from wheelgate.formats import bundles

PUBLIC, PRIVATE = wheel("public"), wheel("private", requires=["public"])


@pytest.fixture
async def stocked(gap, upstream):
    upstream.add(PUBLIC)
    await gap.hold(PUBLIC)
    await gap.near.publish(PRIVATE)
    return gap


def blobs_in(path):
    with tarfile.open(path, "r:") as archive:
        return {name[6:] for name in archive.getnames() if name.startswith("blobs/")}


@pytest.mark.field_case(27)
@pytest.mark.field_case(42)
async def test_what_was_cached_installs_offline(stocked, upstream, tmp_path):
    gap = stocked
    upstream.add(wheel("public", "2.0"))
    assert (await gap.far.simple("public")).status == 503
    await gap.carry("1.tar")

    assert await gap.near.versions("public") == ["1.0", "2.0"]
    for dist in (PUBLIC, PRIVATE):
        near = await gap.near.files(dist.project)
        assert await gap.far.files(dist.project) == {dist.filename: near[dist.filename]}
    for tool in ("pip", "uv"):
        installed = await install(tool, gap.far.index_url(), "private", cwd=tmp_path)
        assert installed == {"private": "1.0", "public": "1.0"}
    assert (await gap.far.get(upstream.path(PUBLIC))).body == PUBLIC.data


@pytest.mark.field_case(42)
@pytest.mark.parametrize("harm", [os.unlink, damage])
async def test_an_incomplete_export_fails_and_leaves_nothing(stocked, harm):
    harm(blob_of(stocked.near, PUBLIC))
    assert PUBLIC.filename in (await wheelgate(*stocked.exporting("1.tar"), code=1)).err
    assert not list(stocked.folder.glob("*1.tar*"))


async def test_the_next_bundle_holds_only_what_changed(stocked, upstream):
    gap, near, far = stocked, stocked.near, stocked.far
    gone, hidden, deleted = wheel("gone"), wheel("hidden"), wheel("private", "0.9")
    upstream.add(gone, hidden, sdist("gone"))
    await gap.hold(gone, hidden)
    await near.publish(deleted)
    await gap.carry("1.tar")
    assert await far.versions("private") == ["0.9", "1.0"]

    newer = wheel("public", "2.0")
    upstream.add(newer)
    upstream.add(PUBLIC, yanked="broken")
    upstream.remove(gone)
    await wheelgate(near, "refresh", "pypi", "public")
    await gap.hold(newer)
    await wheelgate(near, "yank", "local", "private", "1.0", "--reason", "oops")
    await wheelgate(near, "delete", "local", "private", "0.9")
    await wheelgate(near, "hide", "main", "hidden", "1.0")
    await gap.carry("2.tar", "--since", gap.folder / "1.tar.manifest")

    assert blobs_in(gap.folder / "2.tar") == {newer.sha256}
    yanks = {
        name: file["yanked"]
        for project in ("public", "private", "hidden")
        for name, file in (await far.files(project)).items()
    }
    assert yanks == {PUBLIC.filename: "broken", newer.filename: False, PRIVATE.filename: "oops"}
    assert not await far.is_ok(gone.path("main"))

    await wheelgate(near, "restore", "local", "private", "0.9")
    await wheelgate(near, "restore", "main", "hidden", "1.0")
    await gap.carry("3.tar", "--since", gap.folder / "2.tar")
    assert await far.is_ok(deleted.path("main"))
    assert await far.is_ok(hidden.path("main"))
    assert (await gap.carry("4.tar", "--since", gap.folder / "3.tar"))["changes"] == 0
    await wheelgate(far, "check")


WRONG_TAG, RIGHT_TAG = (wheel("native", tag=f"py3-none-{tag}") for tag in ("linux_i686", "win32"))


async def test_metadata_outlives_the_purged_wheel_that_first_carried_it(gap):
    await gap.near.publish(WRONG_TAG)
    await gap.carry("1.tar")
    await gap.near.act("delete", "native", permanent=True)
    await gap.near.publish(RIGHT_TAG)
    await gap.carry("2.tar", "--since", gap.folder / "1.tar")
    assert list(await gap.far.files("native")) == [RIGHT_TAG.filename]
    assert (await gap.far.get(RIGHT_TAG.path("main") + ".metadata")).body == RIGHT_TAG.metadata
    await wheelgate(gap.far, "check")


async def test_a_bundle_that_counts_on_metadata_purged_here_is_refused(gap):
    await gap.near.publish(WRONG_TAG)
    await gap.carry("1.tar")
    await gap.far.act("delete", "native", permanent=True)
    await gap.near.publish(RIGHT_TAG)
    await wheelgate(*gap.exporting("2.tar", "--since", gap.folder / "1.tar"))
    assert "without --since" in (await wheelgate(*gap.importing("2.tar"), code=1)).err
    await gap.carry("3.tar")
    assert (await gap.far.get(RIGHT_TAG.path("main") + ".metadata")).body == RIGHT_TAG.metadata


async def test_order_is_kept(stocked):
    gap = stocked
    await wheelgate(*gap.exporting("1.tar"))
    await wheelgate(gap.near, "yank", "local", "private", "1.0")
    await wheelgate(*gap.exporting("2.tar", "--since", gap.folder / "1.tar"))
    assert "out of order" in (await wheelgate(*gap.importing("2.tar"), code=1)).err
    await wheelgate(*gap.importing("1.tar"))
    await wheelgate(*gap.importing("2.tar"))
    before = await contents(gap.far)
    assert not (await report(*gap.importing("2.tar")))["is_new"]
    assert "older" in (await wheelgate(*gap.importing("1.tar"), code=1)).err
    assert await contents(gap.far) == before

    # 2.tar came between, so what 3.tar calls unchanged has changed on the far side.
    await wheelgate(gap.near, "unyank", "local", "private", "1.0")
    await gap.carry("3.tar", "--since", gap.folder / "1.tar")
    assert not (await gap.far.files("private"))[PRIVATE.filename]["yanked"]


async def test_another_source_cannot_roll_a_serial_back(stocked, serve, new_upstream, upstream):
    upstream.add(PUBLIC, serial=50, yanked=True)
    await stocked.carry("1.tar")
    lagging = await new_upstream()
    lagging.add(PUBLIC, serial=7)
    stocked.near = await serve(standard(lagging.url))
    await stocked.hold(PUBLIC)
    await stocked.carry("2.tar")
    reply = await stocked.far.simple("public", "pypi")
    assert reply.headers["X-PyPI-Last-Serial"] == "50"
    assert reply.json()["files"][0]["yanked"]


async def test_any_changed_byte_or_cut_is_refused_with_nothing_changed(stocked):
    gap, seeded = stocked, random.Random(6)
    await wheelgate(*gap.exporting("1.tar"))
    data, before = (gap.folder / "1.tar").read_bytes(), await contents(gap.far)
    places = seeded.sample(range(len(data)), 100)
    with tarfile.open(gap.folder / "1.tar") as archive:
        places += [m.offset_data + seeded.randrange(m.size) for m in archive for _ in range(20)]
    forgeries = [
        data[:n] + bytes([data[n] ^ seeded.randrange(1, 256)]) + data[n + 1 :] for n in places
    ]
    forgeries += [data[:n] for n in (0, len(data) - 1, *places[:20])] + [data + b"\0"]
    app = gap.far.running.app
    for forged in forgeries:
        (gap.folder / "forged.tar").write_bytes(forged)
        with pytest.raises(Invalid):
            await import_bundle(
                app.store, app.indexes, gap.folder / "forged.tar", [gap.trust], lambda *_: None
            )
    assert await contents(gap.far) == before
    assert not list((gap.far.data / "tmp").iterdir())


async def test_only_a_trusted_key_will_do(stocked):
    await wheelgate(*stocked.exporting("1.tar"))
    secret, stranger, _ = create_key(str(stocked.folder / "stranger"))
    verify = stocked.far, "bundle", "verify", stocked.folder / "1.tar", "--trust"
    assert "not trusted" in (await wheelgate(*verify, stranger, code=1)).err
    assert ".pub" in (await wheelgate(*verify, secret, code=1)).err
    await wheelgate(*verify, stranger, "--trust", stocked.trust)
    assert secret.stat().st_mode & 0o077 == 0
    assert (
        "exists"
        in (await wheelgate(stocked.far, "key", "create", secret.with_suffix(""), code=1)).err
    )


async def test_not_even_a_signed_member_name_leaves_the_data_directory(gap):
    name = "../../../escaped"
    manifest = bundles.Manifest(source="0" * 64, sequence=1)
    manifest.members.append(bundles.Member("blobs", name, 1))
    data = bundles.encode_manifest(manifest)
    parts = {
        bundles.MANIFEST: data,
        bundles.SIGNATURE: signing_key(gap.key).sign(data),
        f"blobs/{name}": b"x",
    }
    tar = b"".join(
        bundles.header(n, len(b)) + b + bundles.padding(len(b)) for n, b in parts.items()
    )
    (gap.folder / "1.tar").write_bytes(tar + bundles.END)
    assert "cannot be read" in (await wheelgate(*gap.importing("1.tar"), code=1)).err
    assert not list(gap.folder.rglob("escaped"))


KILLED = """
import os, sys
from wheelgate.gateway.cli import main
from wheelgate.store.blobs.disk import DiskBlobs
from wheelgate.store.tables import events
owner, name = {"staged": (DiskBlobs, "put"), "applied": (events, "record")}[sys.argv.pop()]
setattr(owner, name, lambda *_, **__: os.kill(os.getpid(), 9))
main()
"""


@pytest.mark.parametrize("moment", ["staged", "applied"])
async def test_a_killed_import_changes_nothing_and_can_be_repeated(stocked, moment):
    gap = stocked
    await wheelgate(*gap.exporting("1.tar"))
    rows, _ = await contents(gap.far)
    command = sys.executable, "-c", KILLED, *gap.importing("1.tar")[1:], moment
    assert (await run(*command, cwd=gap.far.folder, check=False)).code == -9
    assert (await contents(gap.far))[0] == rows
    assert (await report(*gap.importing("1.tar")))["is_new"]
    assert await gap.far.is_ok(PRIVATE.path("main"))


async def test_a_conflict_refuses_the_whole_bundle(stocked, serve):
    await wheelgate(*stocked.exporting("1.tar"))
    await stocked.far.publish(wheel("private", salt="other"))
    before = await contents(stocked.far)
    assert "other content" in (await wheelgate(*stocked.importing("1.tar"), code=1)).err
    assert await contents(stocked.far) == before
    stocked.far = await serve("[index.local]\nhosted = true")
    assert "cached index named pypi" in (await wheelgate(*stocked.importing("1.tar"), code=1)).err


async def test_parts_join_to_the_tar_and_a_missing_one_is_named(stocked):
    gap = stocked
    await wheelgate(*gap.exporting("1.tar", "--split", "2000"))
    parts = sorted(gap.folder.glob("1.tar.0*"))
    assert max(part.stat().st_size for part in parts) == 2000
    (gap.folder / "whole.tar").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert blobs_in(gap.folder / "whole.tar") == {PUBLIC.sha256, PRIVATE.sha256}
    parts[2].rename(gap.folder / "aside")
    assert "1.tar.003 is missing" in (await wheelgate(*gap.importing("1.tar"), code=1)).err
    (gap.folder / "aside").rename(parts[2])
    await wheelgate(*gap.importing("1.tar.001"))
    assert "exists" in (await wheelgate(*gap.exporting("1.tar"), code=1)).err


async def test_selection_by_index_or_lock(stocked, upstream):
    gap, lock = stocked, stocked.folder / "uv.lock"
    await wheelgate(*gap.exporting("1.tar", "--index", "local"))
    assert blobs_in(gap.folder / "1.tar") == {PRIVATE.sha256}
    lock.write_text(uv_lock(PUBLIC))
    await wheelgate(*gap.exporting("2.tar", "--lock", lock))
    assert blobs_in(gap.folder / "2.tar") == {PUBLIC.sha256}
    lock.write_text(uv_lock(PUBLIC, wheel("absent")))
    assert "absent-1.0" in (await wheelgate(*gap.exporting("3.tar", "--lock", lock), code=1)).err
