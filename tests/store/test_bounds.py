import asyncio
import errno
import json
import random
import threading
from contextlib import closing
from pathlib import Path

import aiohttp
import pytest

from tests.support.dists import wheel
from tests.support.programs import eventually
from tests.support.upstream import sending
from wheelgate.config.settings import Settings
from wheelgate.store.blobs.temp_files import TempFile, disk_errors
from wheelgate.store.db.engines import READERS
from wheelgate.store.store import open_store
from wheelgate.store.tables import cached_files, journal

DISTS = [wheel(f"lib{n}", size=300_000) for n in range(30)]


def held(gate):
    return {path.parent.name + path.name for path in gate.data.glob("blobs/*/*")}


async def fetch(gate, dist):
    assert (await gate.get(dist.path("main"))).body == dist.data
    await eventually(lambda: not list(gate.data.glob("tmp/*")))


@pytest.mark.field_case(10)
async def test_three_times_the_cap_is_served_right_and_the_cap_holds(serve, upstream):
    gate = await serve(top='max_cache_size = "3MB"')
    upstream.add(*DISTS)
    hosted, db = wheel("acme", size=4_000_000), gate.running.app.store.db
    await gate.publish(hosted)

    async def client(chance):
        for dist in chance.choices(DISTS, k=25):
            assert (await gate.get(dist.path("main"))).body == dist.data
            assert await db.read(cached_files.total_size) <= 3_000_000

    await asyncio.gather(*(client(random.Random(seed)) for seed in range(12)))
    await eventually(lambda: not list(gate.data.glob("tmp/*")))
    assert len(held(gate) - {hosted.sha256}) == 9
    assert (await gate.get(hosted.path("main"))).body == hosted.data


async def test_the_least_recently_used_goes_first_and_never_a_pinned_one(serve, upstream):
    gate = await serve(top='max_cache_size = "1MB"')
    upstream.add(*DISTS[:4])
    pinned, used, idle, new = DISTS[:4]
    for dist in (pinned, used, idle):
        await fetch(gate, dist)
    await gate.running.usage.flush()
    db = gate.running.app.store.db
    (row,) = (await db.read(cached_files.of_project, "pypi", pinned.project)).values()
    await db.write(cached_files.save, row._replace(pinned=True, used_at=0))
    await fetch(gate, used)
    await gate.running.usage.flush()
    await fetch(gate, new)
    assert held(gate) == {pinned.sha256, used.sha256, new.sha256}


@pytest.mark.field_case(10)
async def test_on_a_nearly_full_disk_downloads_pass_through_and_uploads_fail(serve, upstream):
    gate = await serve(top='min_free_disk = "9000TB"')
    dist = DISTS[0]
    upstream.add(dist)
    await fetch(gate, dist)
    assert (
        await gate.get(dist.path("main"), headers={"Range": "bytes=5-99999"})
    ).body == dist.data[5:100_000]
    assert (await gate.get(dist.path("main") + ".metadata")).body == dist.metadata
    assert ((await gate.upload(wheel("acme"))).status, held(gate)) == (507, set())
    upstream.script(upstream.path(dist), sending(b"X" + dist.data[1:]))
    with pytest.raises(aiohttp.ClientError):
        await gate.get(dist.path("main"))


@pytest.mark.field_case(10)
async def test_a_disk_that_fills_in_mid_write(gate, upstream, monkeypatch):
    append = TempFile.append

    def append_until_full(partial, chunk):
        append(partial, chunk[: max(0, 700_000 - partial.size)])
        if partial.size >= 700_000:
            with disk_errors():
                raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(TempFile, "append", append_until_full)
    large = wheel("lib", size=2_000_000)
    upstream.add(large)
    await asyncio.gather(*(fetch(gate, large) for _ in range(3)))
    assert ((await gate.upload(large)).status, held(gate)) == (507, set())


async def test_retention_keeps_releases_and_the_newest_builds(serve):
    gate = await serve(local="keep_prereleases = 2")
    versions = ["0.9", "1.0.dev9", "1.0.dev10", "1.0a1", "1.0rc1"]
    await gate.publish(*(wheel("acme", version) for version in versions))
    planned = json.loads((await gate.command("prune", "local", "--dry-run", "--json")).out)["files"]
    assert planned == [wheel("acme", version).filename for version in ("1.0.dev10", "1.0.dev9")]
    assert await gate.versions("acme") == versions
    await gate.command("prune", "local")
    assert await gate.versions("acme") == ["0.9", "1.0a1", "1.0rc1"]


async def test_connections_that_a_burst_opened_are_closed_once_idle(tmp_path):
    together = threading.Barrier(READERS, timeout=10)

    def opened():
        links = (each.resolve() for each in Path("/proc/self/fd").iterdir())
        return sum(link == tmp_path / "wheelgate.db-wal" for link in links)

    def read(connection):
        return journal.head(connection), together.wait()

    with closing(open_store(Settings(data_dir=tmp_path))) as store:
        for _ in range(2):
            await asyncio.gather(*(store.db.read(read) for _ in range(READERS)))
            await store.db.release_idle()
            assert opened() == READERS
            await store.db.release_idle()
            assert opened() == 1
