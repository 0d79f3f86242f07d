"""Damage to a file after its check began, and before its last byte has gone out."""

import asyncio
import os

import aiohttp
import pytest

from tests.support.dists import wheel
from tests.support.programs import Authority, eventually
from wheelgate.core.errors import Damaged
from wheelgate.upstream.files.stored import StoredFiles

LIB = wheel("lib", size=400_000)


def blob_of(gate, dist):
    return gate.running.app.store.blobs.path(dist.sha256)


def damage(path, at):
    before = path.stat()
    path.chmod(0o600)
    with path.open("r+b") as file:
        file.seek(at)
        file.write(b"damage")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 10**7))  # Past any clock's tick.


@pytest.mark.parametrize("is_tls", [False, True])
async def test_while_it_is_sent(serve, tmp_path, is_tls):
    authority, large = Authority(tmp_path), wheel("large", size=24 << 20)
    gate = await serve(top=f'tls_cert = "{authority.cert_file}"' * is_tls)
    if is_tls:
        gate.scheme, gate.ssl = "https", authority.client()
    await gate.publish(large)
    async with gate.open("GET", large.path("local")) as response:
        await response.content.readexactly(1)
        damage(blob_of(gate, large), len(large.data) - 1000)
        with pytest.raises(aiohttp.ClientError):
            await response.read()


async def test_while_its_download_waits_for_the_database(gate, upstream, monkeypatch):
    is_recorded = asyncio.Event()

    async def save_slowly(self, source, row, *_):
        self._store.blobs.put({row.sha256: source})
        if row.sha256 == LIB.sha256:
            await is_recorded.wait()

    monkeypatch.setattr(StoredFiles, "save", save_slowly)
    upstream.add(LIB)
    assert (await gate.get(LIB.path("pypi"))).body == LIB.data
    await eventually(blob_of(gate, LIB).exists)
    damage(blob_of(gate, LIB), 1000)
    try:
        with pytest.raises(aiohttp.ClientError):
            await gate.get(LIB.path("pypi"))
    finally:
        is_recorded.set()


async def test_while_it_is_hashed(gate, monkeypatch):
    await gate.publish(LIB)
    blob, read = await gate.running.app.store.blobs.find(LIB.sha256, len(LIB.data)), os.pread

    def read_and_damage(*arguments):
        data = read(*arguments)
        damage(blob.path, 1000)
        return data

    os.utime(blob.path, (1, 1))  # So that no earlier check holds.
    with blob.path.open("rb") as file, monkeypatch.context() as patch:
        patch.setattr(os, "pread", read_and_damage)
        with pytest.raises(Damaged):
            await blob.confirm(file.fileno())
