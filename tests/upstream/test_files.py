import asyncio
import hashlib
import shutil

import aiohttp
import pytest

from tests.support.dists import sdist, wheel
from tests.support.programs import eventually
from tests.support.upstream import reply, sending

BIG = wheel("lib", size=1_500_000)
HALF = len(BIG.data) // 2


def blobs(gate):
    return [path for path in (gate.data / "blobs").rglob("*") if path.is_file()]


async def kept(gate):
    await eventually(lambda: blobs(gate) and not list((gate.data / "tmp").iterdir()))


async def delivers(gate, path, **options):
    """The body, or None if the client can tell that it did not get one."""
    try:
        got = await gate.get(path, **options)
    except aiohttp.ClientError:
        return None
    return got.body if got.status in (200, 206) else None


@pytest.mark.field_case(6, 9)
async def test_a_cold_file_streams_to_all_its_clients_from_one_fetch(gate, upstream):
    upstream.add(BIG)
    rest = asyncio.Event()
    upstream.script(upstream.path(BIG), sending(BIG.data, upto=HALF, gate=rest))
    responses = [await gate.open("GET", BIG.path("main"))]
    starts = [await responses[0].content.readexactly(HALF - 1)]
    responses += await asyncio.gather(*(gate.open("GET", BIG.path("pypi")) for _ in range(49)))
    starts += [await late.content.readexactly(HALF - 1) for late in responses[1:]]
    assert not blobs(gate)
    rest.set()
    for start, response in zip(starts, responses, strict=True):
        assert start + await response.read() == BIG.data
    assert upstream.count(upstream.path(BIG)) == 1


@pytest.mark.field_case(9)
async def test_only_silence_times_a_download_out(serve, upstream):
    gate = await serve(pypi='timeout = "1s"')
    small = wheel("lib")
    upstream.add(small)

    async def trickle(request):
        response = aiohttp.web.StreamResponse()
        await response.prepare(request)
        for start in range(0, len(small.data), 100):
            await response.write(small.data[start : start + 100])
            await asyncio.sleep(0.25)
        return response

    upstream.script(upstream.path(small), trickle)
    assert await delivers(gate, small.path("main")) == small.data
    assert upstream.count(upstream.path(small)) == 1


@pytest.mark.field_case(7)
@pytest.mark.parametrize("listed", [{}, {"size": None}])
@pytest.mark.parametrize("headers", [{}, {"Range": "bytes=0-99"}])
async def test_wrong_bytes_are_neither_completed_nor_kept(gate, upstream, listed, headers):
    upstream.add(BIG, **listed)
    # Where the size is not listed, a range asks for it first.
    wrong = [sending(b"X" + BIG.data[1:])] * (1 + bool(headers) + bool(headers and listed))
    upstream.script(upstream.path(BIG), *wrong)
    assert await delivers(gate, BIG.path("main"), headers=headers) is None
    assert not blobs(gate)
    assert await delivers(gate, BIG.path("main")) == BIG.data


@pytest.mark.field_case(7)
@pytest.mark.parametrize("takes_ranges", [True, False])
async def test_a_broken_transfer_resumes(gate, upstream, takes_ranges):
    upstream.add(BIG)
    second = None if takes_ranges else sending(BIG.data)
    upstream.script(upstream.path(BIG), sending(BIG.data, upto=HALF), second)
    assert await delivers(gate, BIG.path("main")) == BIG.data
    assert upstream.asked(".whl")[1].headers["Range"].startswith("bytes=")


@pytest.mark.field_case(8)
async def test_the_download_outlives_its_client(gate, upstream):
    upstream.add(BIG)
    rest = asyncio.Event()
    upstream.script(upstream.path(BIG), sending(BIG.data, upto=len(BIG.data) - 100, gate=rest))
    response = await gate.open("GET", BIG.path("main"))
    await response.content.readexactly(HALF)
    response.close()
    await asyncio.sleep(0.05)
    rest.set()
    await kept(gate)
    assert await delivers(gate, BIG.path("main")) == BIG.data
    assert upstream.count(upstream.path(BIG)) == 1


@pytest.mark.field_case(11)
async def test_a_lost_blob_is_a_miss(gate, upstream):
    upstream.add(BIG)
    await gate.get(BIG.path("main"))
    await kept(gate)
    await gate.get(BIG.path("main"))
    shutil.rmtree(gate.data / "blobs")
    assert await delivers(gate, BIG.path("main")) == BIG.data


@pytest.mark.field_case(11)
async def test_a_kill_in_mid_download_leaves_nothing_behind(serve, upstream):
    gate = await serve(process=True)
    upstream.add(BIG)
    upstream.script(upstream.path(BIG), sending(BIG.data, upto=HALF, gate=asyncio.Event()))
    await (await gate.open("GET", BIG.path("main"))).content.readexactly(1000)
    await gate.kill()
    assert list((gate.data / "tmp").iterdir())
    await gate.start()
    assert not list((gate.data / "tmp").iterdir())
    assert await delivers(gate, BIG.path("main")) == BIG.data


@pytest.mark.field_case(28)
@pytest.mark.parametrize("state", ["cold", "downloading", "warm"])
@pytest.mark.parametrize("dist", [BIG, wheel("lib", size=2000)], ids=["large", "small"])
async def test_head_and_ranges_agree_with_get(gate, upstream, state, dist):
    upstream.add(dist)
    path, size, rest = dist.path("main"), len(dist.data), asyncio.Event()
    if state == "downloading":
        upstream.script(upstream.path(dist), sending(dist.data, upto=size // 2, gate=rest))
        (await gate.open("GET", path)).close()
    elif state == "warm":
        await gate.get(path)
        await kept(gate)
    head = await gate.request("HEAD", path)
    assert (head.headers["Content-Length"], head.headers["Accept-Ranges"]) == (str(size), "bytes")
    assert upstream.count(upstream.path(dist)) == (state != "cold")
    cases = {
        "-100": (size - 100, size),
        "5-9": (5, 10),
        "1000-": (1000, size),
        f"7-{size}": (7, size),
    }
    asyncio.get_running_loop().call_later(0.1, rest.set)
    ranged = [{"Range": f"bytes={asked}", "If-Range": head.headers["ETag"]} for asked in cases]
    replies = await asyncio.gather(*(gate.get(path, headers=each) for each in ranged))
    for got, (start, stop) in zip(replies, cases.values(), strict=True):
        assert (got.status, got.body) == (206, dist.data[start:stop])
        assert got.headers["Content-Range"] == f"bytes {start}-{stop - 1}/{size}"
    beyond = await gate.get(path, headers={"Range": f"bytes={size}-"})
    assert (beyond.status, beyond.headers["Content-Range"]) == (416, f"bytes */{size}")
    changed = await gate.get(path, headers={"Range": "bytes=5-", "If-Range": '"other"'})
    assert (changed.status, changed.body) == (200, dist.data)


async def test_the_end_of_a_large_cold_wheel_does_not_wait_for_its_start(gate, upstream):
    huge = wheel("lib", size=20_000_000)
    upstream.add(huge)
    upstream.script(upstream.path(huge), sending(huge.data, upto=10, gate=asyncio.Event()))
    (await gate.open("GET", huge.path("main"))).close()
    assert (
        await delivers(gate, huge.path("main"), headers={"Range": "bytes=-500"}) == huge.data[-500:]
    )


@pytest.mark.parametrize("at_upstream", ["served", "missing", "not listed"])
async def test_metadata_comes_from_the_upstream_or_else_the_wheel(gate, upstream, at_upstream):
    upstream.add(BIG, **({"core_metadata": None} if at_upstream == "not listed" else {}))
    if at_upstream != "served":
        del upstream.blobs[upstream.path(BIG) + ".metadata"]
    assert await delivers(gate, BIG.path("main") + ".metadata") == BIG.metadata
    assert upstream.count(upstream.path(BIG)) == (at_upstream != "served")
    await upstream.stop()
    await gate.restart()
    assert await delivers(gate, BIG.path("main") + ".metadata") == BIG.metadata


async def test_metadata_that_fails_its_hash_is_not_served(gate, upstream):
    upstream.add(BIG)
    upstream.script(upstream.path(BIG) + ".metadata", reply(text="Name: evil"))
    assert await delivers(gate, BIG.path("main") + ".metadata") == BIG.metadata


async def test_an_sdist_labelled_as_gzip_encoded_stays_compressed(gate, upstream):
    source = sdist("lib")
    upstream.add(source)
    upstream.script(
        upstream.path(source), reply(body=source.data, headers={"Content-Encoding": "gzip"})
    )
    got = await gate.get(source.path("main"))
    assert (got.body, got.headers.get("Content-Encoding")) == (source.data, None)


@pytest.mark.field_case(25)
@pytest.mark.parametrize("hosted", [False, True])
async def test_a_plus_in_a_filename_has_two_spellings(gate, upstream, hosted):
    local = wheel("torch", "2.1.0+cpu")
    await gate.publish(local) if hosted else upstream.add(local)
    for path in (local.path("main"), local.path("main").replace("+", "%2B")):
        assert await delivers(gate, path) == local.data
    assert all("%2Bcpu" in request.raw_path for request in upstream.asked(".whl"))


@pytest.mark.field_case(33)
async def test_a_file_url_works_on_an_empty_cache_and_only_for_its_bytes(gate, upstream):
    upstream.add(BIG)
    assert await delivers(gate, BIG.path("main")) == BIG.data
    assert await delivers(gate, BIG.path("main", "-")) == BIG.data
    assert (await gate.get(BIG.path("main", "0" * 16))).status == 404


async def test_a_lock_file_may_be_newer_than_our_page(gate, upstream, monkeypatch):
    monkeypatch.setattr("wheelgate.upstream.pages.cache.RECHECK_FOR_FILE", 0)
    upstream.add(wheel("lib", "0.9"))
    await gate.versions("lib")
    upstream.add(BIG)
    assert await delivers(gate, BIG.path("main")) == BIG.data


@pytest.mark.field_case(35)
@pytest.mark.parametrize("hashes", [{"md5": hashlib.md5(BIG.data).hexdigest()}, {}])
async def test_sha256_is_added_once_known_and_the_url_stays(gate, upstream, hashes):
    upstream.html = True
    upstream.add(BIG, hashes=hashes)
    before = (await gate.files("lib"))[BIG.filename]
    assert before["hashes"] == hashes
    assert await delivers(gate, before["url"].removeprefix("../../..")) == BIG.data
    await kept(gate)
    after = (await gate.files("lib"))[BIG.filename]
    assert (after["url"], after["hashes"]) == (before["url"], hashes | {"sha256": BIG.sha256})


async def test_an_upstream_cannot_name_a_private_blob_by_its_hash(gate, upstream):
    secret, bait = wheel("secret"), wheel("lib")
    await gate.publish(secret)
    upstream.add(bait, hashes={"sha256": secret.sha256}, size=None)
    assert await delivers(gate, bait.path("pypi", "-"), token=None) is None


async def test_a_cached_wheel_gives_its_metadata_through_an_outage(gate, upstream):
    upstream.add(BIG)
    await gate.get(BIG.path("main"))
    await kept(gate)
    upstream.always = 503
    assert await delivers(gate, BIG.path("main") + ".metadata") == BIG.metadata
