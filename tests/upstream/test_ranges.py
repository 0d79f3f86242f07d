import asyncio
import zipfile
from dataclasses import replace

import pytest
from aiohttp import web

from tests.support.dists import wheel, zip_of
from tests.support.programs import eventually
from tests.support.upstream import reply
from tests.upstream.test_files import blobs, delivers

LIB = wheel("lib", requires=["good"], size=300_000)
METADATA = LIB.path("main") + ".metadata"
NAME = "lib-1.0.dist-info/METADATA"
sized_or_not = pytest.mark.parametrize("listed", [{}, {"size": None}])


def ranges(upstream):
    return [request.headers.get("Range") for request in upstream.asked(".whl")]


async def test_every_wheel_is_listed_with_metadata(gate, upstream):
    upstream.add(LIB, core_metadata=None)
    assert (await gate.files("lib"))[LIB.filename]["core-metadata"] is True
    page = await gate.get("/main/simple/lib/", headers={"Accept": "text/html"})
    assert 'data-core-metadata="true"' in page.text


@sized_or_not
@pytest.mark.parametrize(("members", "reads"), [(None, 1), (1, 2), (2000, 3)])
async def test_metadata_takes_few_reads_once_for_everyone(gate, upstream, listed, members, reads):
    rest = {f"lib/{n}.py": bytes(300_000 // members) for n in range(members or 0)}
    dist = replace(LIB, data=zip_of({NAME: LIB.metadata, **rest})) if members else LIB
    upstream.add(dist, core_metadata=None, **listed)
    path = dist.path("main") + ".metadata"
    assert set(await asyncio.gather(*(delivers(gate, path) for _ in range(5)))) == {LIB.metadata}
    assert len(ranges(upstream)) == reads
    assert all(ranges(upstream))
    assert len({request.protocol for request in upstream.requests}) == 1


@sized_or_not
@pytest.mark.parametrize("fault", ["ignored", "refused", "zeros"])
async def test_without_usable_ranges_the_file_tells(gate, upstream, listed, fault):
    async def answer(request):
        if "Range" not in request.headers:
            return None
        if fault == "zeros":
            return upstream._file(request, bytes(len(LIB.data)))
        return web.Response(body=LIB.data) if fault == "ignored" else web.Response(status=501)

    upstream.add(LIB, core_metadata=None, **listed)
    upstream.always = answer
    assert await delivers(gate, METADATA) == LIB.metadata
    assert ranges(upstream).count(None) == 1


async def test_a_store_without_suffix_ranges_is_read_by_offset(gate, upstream):
    upstream.add(LIB, core_metadata=None, size=None)
    upstream.script(upstream.path(LIB), reply(body=LIB.data, headers={"Accept-Ranges": "bytes"}))
    assert await delivers(gate, METADATA) == LIB.metadata
    assert all(ranges(upstream))


async def test_oversized_metadata_is_refused_unread(gate, upstream):
    members = {NAME: bytes(17 * 2**20), "lib/data": LIB.data}
    dist = replace(LIB, data=zip_of(members, zipfile.ZIP_DEFLATED))
    upstream.add(dist, core_metadata=None)
    got = await gate.get(dist.path("main") + ".metadata")
    assert (got.status, len(ranges(upstream))) == (502, 1)
    assert "larger than" in got.text


async def test_the_verified_wheel_overrules_its_ranges(gate, upstream):
    forged = wheel("lib", requires=["evil"], size=300_000)
    upstream.add(LIB, core_metadata=None)
    upstream.blobs[upstream.path(LIB)] = forged.data
    got = await gate.get(METADATA)
    assert (got.body, "immutable" in got.headers["Cache-Control"]) == (forged.metadata, False)
    upstream.blobs[upstream.path(LIB)] = LIB.data
    assert await delivers(gate, LIB.path("main")) == LIB.data

    async def is_corrected():
        return await delivers(gate, METADATA) == LIB.metadata

    await eventually(is_corrected, timeout=3)


@sized_or_not
async def test_a_head_or_a_range_starts_no_download(gate, upstream, listed):
    upstream.add(LIB, **listed)
    head = await gate.request("HEAD", LIB.path("main"))
    assert head.headers["Content-Length"] == str(len(LIB.data))
    for asked, part in (("5-9", LIB.data[5:10]), ("-70000", LIB.data[-70000:])):
        got = await gate.get(LIB.path("main"), headers={"Range": f"bytes={asked}"})
        assert (got.status, got.body) == (206, part)
        assert "no-store" in got.headers["Cache-Control"]
    assert len(ranges(upstream)) == 2 + bool(listed)
    assert all(ranges(upstream))
    assert not blobs(gate)


async def test_a_resumed_download_is_verified(gate, upstream):
    upstream.add(LIB)
    upstream.blobs[upstream.path(LIB)] = LIB.data[:-1] + b"X"
    assert await delivers(gate, LIB.path("main"), headers={"Range": "bytes=299000-"}) is None
