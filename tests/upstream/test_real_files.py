"""Files as real servers, stores and proxies send them."""

import gzip
import hashlib

import pytest
from aiohttp import web

from tests.support.dists import sdist, wheel
from tests.support.programs import eventually, install
from tests.support.upstream import reply
from tests.upstream.test_files import delivers, kept
from wheelgate.upstream.http.client import exact_url

LIB = wheel("lib", size=5000)
METADATA_HASH = {"sha256": hashlib.sha256(LIB.metadata).hexdigest()}


@pytest.mark.parametrize(
    ("listed", "answer"),
    [(METADATA_HASH, 401), (True, reply(text="Try later")), ({"sha256": "0" * 64}, None)],
    ids=["refused", "not metadata", "wrong hash"],
)
async def test_the_wheel_decides_its_metadata(serve, upstream, listed, answer):
    gate = await serve(pypi='ttl = "0s"')
    upstream.add(LIB, core_metadata=listed)
    upstream.script(upstream.path(LIB) + ".metadata", answer)
    assert await delivers(gate, LIB.path("main") + ".metadata") == LIB.metadata
    for version in ("2.0", "3.0"):
        assert (await gate.files("lib"))[LIB.filename]["core-metadata"] in (True, METADATA_HASH)
        upstream.add(wheel("lib", version))


async def test_a_wheel_with_no_hash_cannot_overrule_a_metadata_hash(gate, upstream):
    upstream.add(LIB, hashes={}, core_metadata={"sha256": "0" * 64})
    assert (await gate.get(LIB.path("main", "-") + ".metadata")).status == 502


@pytest.mark.parametrize("error", [-100, 100])
@pytest.mark.parametrize("chunked", [False, True])
async def test_the_hash_decides_over_the_size(gate, upstream, error, chunked):
    async def without_length(request):
        response = web.Response(body=LIB.data)
        response.enable_chunked_encoding()
        return response

    upstream.add(LIB, size=len(LIB.data) + error)
    upstream.script(upstream.path(LIB), without_length if chunked else None)
    # With no length from the upstream, the wrong one may be sent before it is found out.
    assert await delivers(gate, LIB.path("main")) in (LIB.data, None if chunked else LIB.data)
    assert await delivers(gate, LIB.path("main")) == LIB.data
    assert (await gate.files("lib"))[LIB.filename]["size"] == len(LIB.data)


async def test_a_false_size_does_not_get_past_max_file_size(serve, upstream):
    gate = await serve(more='[index.pypi.policy]\nmax_file_size = "1KiB"')
    upstream.add(LIB, size=100)
    assert (await gate.get(LIB.path("main"))).status == 403


@pytest.mark.parametrize("status", [400, 403])
@pytest.mark.parametrize("suffix", ["", ".metadata"])
async def test_an_expired_link_is_renewed_once(gate, upstream, status, suffix):
    url, valid = upstream.base + upstream.path(LIB), "sig=2"

    async def signed(request):
        refused = "packages" in request.path and request.query_string != valid
        return web.Response(status=status) if refused else None

    upstream.always = signed
    upstream.add(LIB, url=f"{url}?sig=1")
    await gate.versions("lib")
    upstream.add(LIB, url=f"{url}?sig=2", serial=1)
    body = await delivers(gate, LIB.path("main") + suffix)
    assert body == (LIB.metadata if suffix else LIB.data)
    assert upstream.count("/simple/lib/") == 2
    assert upstream.count(upstream.path(LIB)) == (0 if suffix else 2)


async def test_a_link_that_stays_refused_is_an_error(gate, upstream):
    upstream.add(LIB)
    upstream.blobs.clear()
    assert (await gate.get(LIB.path("main"))).status == 502
    assert upstream.count("/simple/lib/") == 2


async def test_a_plus_is_quoted_in_a_link_s_path_only(gate, upstream):
    local = wheel("torch", "2.1+cpu")
    upstream.add(local, url=upstream.base + upstream.path(local) + "?a=b+c")
    await gate.get(local.path("main"))
    assert upstream.asked(".whl")[0].raw_path.endswith("2.1%2Bcpu-py3-none-any.whl?a=b+c")


def test_a_link_that_is_not_ascii_keeps_its_signature():
    url = exact_url("https://b\u00fc.example/\u00e4 b?sig=a%2Fb")
    assert str(url) == "https://xn--b-eha.example/%C3%A4%20b?sig=a%2Fb"


@pytest.mark.parametrize("has_etag", [True, False])
@pytest.mark.parametrize("ttl", ["0s", "1h"])
async def test_a_file_with_no_hash_is_revalidated_with_its_page(serve, upstream, has_etag, ttl):
    gate = await serve(pypi=f'ttl = "{ttl}"')
    upstream.add(LIB, hashes={}, size=None, core_metadata=None)
    current, sent, path = LIB, [], LIB.path("main", "-")

    async def file(request):
        if request.path.endswith(".whl"):
            headers = {"ETag": f'"{current.sha256}"'} if has_etag else {}
            if has_etag and request.headers.get("If-None-Match") == headers["ETag"]:
                return web.Response(status=304)
            sent.append(current)
            return web.Response(body=current.data, headers=headers)
        return None

    async def listed():
        if ttl != "0s":
            await gate.running.app.indexes.cached["pypi"].refresh("lib")
        return (await gate.files("lib"))[LIB.filename]["hashes"]

    upstream.always = file
    await gate.get(path)
    await kept(gate)
    assert await delivers(gate, path + ".metadata") == LIB.metadata
    await eventually(lambda: not gate.running.app.indexes.cached_files["pypi"]._metadata._unsaved)
    assert await listed() == {"sha256": LIB.sha256}
    assert sent == [LIB] or not has_etag
    current = wheel("lib", requires=["other"])
    assert await listed() == {"sha256": current.sha256}
    assert await delivers(gate, path) == current.data
    assert await delivers(gate, path + ".metadata") == current.metadata


@pytest.mark.parametrize("dist", [LIB, sdist("lib")], ids=["wheel", "sdist"])
async def test_a_file_that_a_proxy_compressed_is_inflated(gate, upstream, dist):
    upstream.add(dist)
    encoded = reply(body=gzip.compress(dist.data), headers={"Content-Encoding": "gzip"})
    upstream.script(upstream.path(dist), *[encoded] * 3)
    assert await delivers(gate, dist.path("main")) == dist.data


async def test_a_web_page_is_not_taken_for_a_file_with_no_hash(gate, upstream):
    upstream.add(LIB, hashes={}, size=None)
    upstream.script(upstream.path(LIB), reply(text="<p>Sign in", content_type="text/html"))
    assert await delivers(gate, LIB.path("main", "-")) == LIB.data


@pytest.mark.parametrize("tool", ["pip", "uv"])
async def test_installers_accept_a_corrected_page(gate, upstream, tmp_path, tool):
    upstream.add(LIB, size=7, core_metadata={"sha256": "0" * 64})
    await gate.get(LIB.path("main") + ".metadata")
    assert await install(tool, gate.index_url(), "lib", cwd=tmp_path) == {"lib": "1.0"}
