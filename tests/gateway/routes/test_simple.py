import asyncio
import gzip

import pytest

from tests.support.dists import wheel
from tests.support.upstream import JSON
from wheelgate.formats.simple_parse import parse_page

HTML = "application/vnd.pypi.simple.v1+html"
LIB = wheel("lib")


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [
        (f"{JSON}, {HTML}; q=0.1, text/html; q=0.01", JSON),
        (f"{JSON}, */*;q=0.1", JSON),
        ("application/vnd.pypi.simple.latest+json", JSON),
        (f"{JSON};q=0, {HTML}", HTML),
        *((accept, "text/html") for accept in ("*/*", "", "image/png", ";;;")),
    ],
)
async def test_negotiation(gate, upstream, accept, chosen):
    upstream.add(LIB)
    for _ in range(2):
        reply = await gate.get("/simple/lib/", headers={"Accept": accept})
        assert reply.headers["Content-Type"].partition(";")[0] == chosen
        assert "../../packages/main/lib/" in reply.text


@pytest.mark.field_case(24)
async def test_every_spelling_is_one_project(gate, upstream):
    await gate.publish(wheel("Foo.Bar"))
    for path, location in [("FOO__bar/", "../foo-bar/"), ("foo.bar", "foo-bar/")]:
        reply = await gate.get(f"/main/simple/{path}")
        assert (reply.status, reply.headers["Location"]) == (301, location)
    token = await gate.token("read:local:FOO_bar")
    assert list(await gate.files("foo-bar", token=token)) == ["Foo_Bar-1.0-py3-none-any.whl"]
    assert upstream.requests == []


@pytest.mark.field_case(12)
async def test_cache_headers(gate, upstream):
    upstream.add(LIB)
    tags = set()
    for accept in (JSON, HTML, "text/html"):
        for encoding in ("gzip", "identity"):
            asked = {"Accept": accept, "Accept-Encoding": encoding}
            first = await gate.simple("lib", "pypi", headers=asked, auto_decompress=False)
            again = await gate.simple("lib", "pypi", headers=asked, auto_decompress=False)
            assert (again.body, again.headers["ETag"]) == (first.body, first.headers["ETag"])
            assert again.headers["Vary"] == "Accept, Accept-Encoding"
            assert (again.headers["Cache-Control"], "1970" in again.headers["Date"]) == (
                "no-cache",
                False,
            )
            assert b"lib-1.0" in (gzip.decompress(again.body) if encoding == "gzip" else again.body)
            for known in (first.headers["ETag"], f'"x", W/{first.headers["ETag"]}'):
                assert (
                    await gate.simple("lib", "pypi", headers=asked | {"If-None-Match": known})
                ).status == 304
            tags.add(first.headers["ETag"])
    assert len(tags) == 6
    for path, expected in [
        ("/main/simple/lib/", "private, no-cache"),
        (LIB.path("pypi"), "public, max-age=31536000, immutable"),
        (LIB.path("main"), "private, max-age=31536000, immutable"),
        (LIB.path("pypi", "-"), "public, no-cache"),
    ]:
        assert (await gate.get(path)).headers["Cache-Control"] == expected


@pytest.mark.field_case(26)
@pytest.mark.parametrize("html_upstream", [False, True])
async def test_yanks_and_requires_python_mean_the_same_in_each_format(
    serve, upstream, html_upstream
):
    gate = await serve(pypi='ttl = "0s"')
    upstream.html = html_upstream
    for yanked in (False, True, 'a "bad" <one> & all', False):
        upstream.add(LIB, yanked=yanked, requires_python=">=3.8,<4")
        listed = (await gate.files("lib"))[LIB.filename]
        html = (await gate.get("/main/simple/lib/")).body
        (link,) = parse_page(html, gate.base, "lib", "x").files
        assert (listed["yanked"], listed["requires-python"]) == (yanked, ">=3.8,<4")
        assert (link.yanked, link.requires_python) == (yanked, ">=3.8,<4")
        assert (b'data-yanked=""' in html) == (yanked is True)


async def test_all_that_the_upstream_said_survives(gate, upstream):
    upstream.add(LIB, provenance="https://upstream.example/integrity/lib")
    upstream.extra["lib"] = {"project-status": {"status": "archived", "reason": "done"}}
    page = (await gate.simple("lib")).json()
    assert page["files"] == [
        upstream.projects["lib"][LIB.filename]
        | {
            "url": "../../.." + LIB.path("main"),
            "provenance": f"../../..{LIB.path('main')}/provenance",
        }
    ]
    assert page["project-status"] == {"status": "archived", "reason": "done"}
    assert page["meta"] == {"api-version": "1.4"}
    html = parse_page((await gate.get("/main/simple/lib/")).body, gate.base, "lib", "x")
    (link,) = html.files
    assert (html.status, html.status_reason, link.size) == ("archived", "done", len(LIB.data))
    assert (link.provenance, link.upload_time) == (
        f"{gate.base}{LIB.path('main')}/provenance",
        page["files"][0]["upload-time"],
    )


async def test_a_page_with_no_sizes_claims_only_version_1_0(gate, upstream):
    upstream.html = True
    upstream.add(LIB)
    page = (await gate.simple("lib")).json()
    assert page["meta"]["api-version"] == "1.0"
    assert None not in page["files"][0].values()


async def test_a_warm_page_needs_no_database(gate, upstream, monkeypatch):
    upstream.add(LIB)
    first = await gate.simple("lib")
    with monkeypatch.context() as patch:
        patch.setattr(gate.running.server, "handler", None)
        patch.setattr(gate.running.app.store.db, "read", None)
        patch.setattr(gate.running.site.router, "resolve", None)
        assert (await gate.simple("lib")).body == first.body


async def test_pipelined_and_split_requests_are_answered_in_order(gate, upstream):
    upstream.add(LIB, wheel("cold"))
    reader, writer = await asyncio.open_connection("127.0.0.1", gate.port)
    ask = "GET /pypi/simple/{}/ HTTP/1.1\r\nHost: h\r\n\r\n".format
    writer.write(ask("lib").encode())
    await reader.readuntil(b"</html>")
    upstream.delay = 0.1
    for part in (ask("lib")[:20], ask("lib")[20:], ask("cold"), ask("lib") * 40):
        writer.write(part.encode())
        await asyncio.sleep(0.01)
    pages = [await reader.readuntil(b"</html>") for _ in range(42)]
    assert [b"cold-1.0" in page for page in pages] == [False, True] + [False] * 40
    writer.close()
