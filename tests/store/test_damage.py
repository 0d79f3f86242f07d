"""Bytes that went wrong on our own disk are never a complete download."""

import asyncio
import os

import aiohttp
import pytest

from tests.airgap.commands import blob_of, wheelgate
from tests.support.dists import wheel
from tests.support.programs import eventually
from wheelgate.core.errors import Damaged
from wheelgate.gateway.http import sending
from wheelgate.services.maintenance import scrub
from wheelgate.store.blobs import disk, verification
from wheelgate.store.blobs.content import as_path, chunks_of, read_whole
from wheelgate.store.db import schema
from wheelgate.store.tables import cached_files

SIZES = pytest.mark.parametrize("size", [1000, 400_000], ids=["in memory", "by sendfile"])


def flip(path):
    with path.open("r+b") as file:
        file.seek(500)
        byte = file.read(1)[0]
        file.seek(500)
        file.write(bytes([byte ^ 1]))


def truncate(path):
    os.truncate(path, 700)


async def cache(gate, upstream, dist):
    upstream.add(dist)
    assert (await gate.get(dist.path("pypi"))).body == dist.data
    db = gate.running.app.store.db
    await eventually(lambda: db.read(cached_files.of_project, "pypi", dist.project, dist.filename))
    await eventually(lambda: not any((gate.data / "tmp").iterdir()))


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(disk, "CHECKED_FIRST", 1000)
    monkeypatch.setattr(sending, "CHECKED_FIRST", 1000)


@SIZES
@pytest.mark.parametrize("headers", [{}, {"Range": "bytes=0-99"}])
async def test_a_damaged_hosted_file_is_refused_until_it_is_uploaded_again(
    gate, caplog, size, headers
):
    dist = wheel("acme", size=size)
    await gate.publish(dist)
    flip(blob_of(gate, dist))
    reply = await gate.get(dist.path("local"), headers=headers)
    assert (reply.status, dist.filename in reply.text) == (503, True)
    assert any(r.levelname == "ERROR" and dist.filename in r.message for r in caplog.records)
    metrics = (await gate.get("/-/metrics")).text
    assert 'wheelgate_damaged_hosted_total{index="local"} 1.0' in metrics
    assert "wheelgate_damaged_blobs_total 1.0" in metrics
    await gate.publish(dist)
    assert (await gate.get(dist.path("local"))).body == dist.data


@SIZES
@pytest.mark.parametrize("spoil", [flip, truncate])
async def test_a_damaged_cached_file_is_fetched_again(gate, upstream, size, spoil):
    dist = wheel("lib", size=size)
    await cache(gate, upstream, dist)
    spoil(blob_of(gate, dist))
    assert (await gate.get(dist.path("pypi"))).body == dist.data
    await eventually(lambda: blob_of(gate, dist).read_bytes() == dist.data)


@pytest.mark.parametrize("spoil", [flip, truncate])
async def test_damage_after_a_warm_read(gate, upstream, spoil):
    own, public = wheel("acme", size=400_000), wheel("lib", size=400_000)
    await gate.publish(own)
    await cache(gate, upstream, public)
    await asyncio.sleep(verification.CLOCK_TICK)
    for dist in (own, public):
        assert (await gate.get(dist.path("main"))).body == dist.data
        spoil(blob_of(gate, dist))
    assert (await gate.get(own.path("main"))).status == 503
    assert (await gate.get(public.path("main"))).body == public.data


async def test_a_sound_file_is_hashed_once(gate, monkeypatch):
    dist, hashed, real = wheel("acme", size=400_000), [], verification.DiskVerifier._hash
    monkeypatch.setattr(verification.DiskVerifier, "_hash", lambda *a: hashed.append(1) or real(*a))
    await gate.publish(dist)
    await asyncio.sleep(verification.CLOCK_TICK)
    for index in ("local", "main", "local"):
        assert (await gate.get(dist.path(index))).body == dist.data
    assert hashed == [1]


@pytest.mark.parametrize("headers", [{}, {"Range": "bytes=0-299999"}])
async def test_a_large_file_loses_its_last_byte(gate, all_are_large, headers):
    dist = wheel("acme", size=400_000)
    await gate.publish(dist)
    reply = await gate.get(dist.path("local"), headers=headers)
    assert reply.body == dist.data[: 300_000 if headers else None]
    flip(blob_of(gate, dist))
    with pytest.raises(aiohttp.ClientError):
        await gate.get(dist.path("local"), headers=headers)
    assert (await gate.get(dist.path("local"), headers=headers)).status == 503


@pytest.mark.parametrize("reader", ["chunks", "whole", "path"])
async def test_every_reader_of_a_large_file_is_told(gate, all_are_large, reader):
    dist, store = wheel("acme", size=400_000), gate.running.app.store
    await gate.publish(dist)
    flip(blob_of(gate, dist))
    content = await store.blobs.open(dist.sha256, len(dist.data))
    reads = {
        "chunks": lambda: anext(chunks_of(content, 0, 10)),
        "whole": lambda: read_whole(content, 10**6, "it"),
        "path": lambda: as_path(content, store.temp_dir).__aenter__(),
    }
    with pytest.raises(Damaged):
        await reads[reader]()
    assert await store.blobs.open(dist.sha256, len(dist.data)) is None


async def test_the_background_pass_finds_what_left_no_trace(gate, upstream, monkeypatch):
    own, public = wheel("acme", size=400_000), wheel("lib", size=400_000)
    await gate.publish(own)
    await cache(gate, upstream, public)
    # As with a failing disk, the damage changes nothing that stat shows.
    monkeypatch.setattr(verification.DiskVerifier, "_version", lambda _, status: status.st_ino)
    monkeypatch.setattr(scrub, "BYTES_A_ROUND", 1)
    await asyncio.sleep(verification.CLOCK_TICK)
    for dist in (own, public):
        await gate.get(dist.path("main"))
        flip(blob_of(gate, dist))
    gateway = gate.running.app
    for found in (1, 2, 2, 2):
        await scrub.scrub(gateway.store, gateway.indexes)
        assert gateway.counters["damaged_blobs",] == found
    assert gateway.counters["damaged_hosted", "local"] == 1
    assert blob_of(gate, public).read_bytes() == public.data
    assert (await gate.get(own.path("main"))).status == 503


async def test_damaged_hosted_metadata_is_read_from_its_file(gate):
    dist, db = wheel("acme"), gate.running.app.store.db
    spoil = schema.hosted_metadata.update().values(body=b"noise")
    await gate.publish(dist)
    await db.write(lambda connection: connection.execute(spoil))
    assert (await gate.get(dist.path("local") + ".metadata")).body == dist.metadata
    await wheelgate(gate, "check")

    await db.write(lambda connection: connection.execute(spoil))
    flip(blob_of(gate, dist))
    assert (await gate.get(dist.path("main") + ".metadata")).status == 503
    await gate.publish(dist)
    await wheelgate(gate, "check")
