"""Pages as real servers and proxies send them."""

import asyncio
import gzip
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.dists import sdist, wheel
from tests.support.upstream import never, reply
from tests.upstream.test_pages import EXPIRED, PAGE, served
from wheelgate.core.errors import UpstreamError
from wheelgate.formats import simple_parse

OLD, NEW = wheel("lib"), wheel("lib", "2.0")
EMPTY = reply(text="<html><head><title>Links for lib</title></head><body></body></html>")
QUARANTINE = {"project-status": {"status": "quarantined"}}
BODY = json.dumps({"files": [{"filename": OLD.filename, "url": "a"}]}).encode()


@pytest.mark.parametrize("deleted", ["project", "release"])
@pytest.mark.parametrize("lists_files", [True, False])
async def test_a_quarantine_lasts_until_the_file_is_listed_as_sound(
    serve, upstream, deleted, lists_files
):
    gate = await serve(pypi=f'{EXPIRED}\non_removal = "yank"\nnot_found_grace = "0s"')
    upstream.add(OLD, NEW)
    await gate.get(NEW.path("main"))
    upstream.extra["lib"] = QUARANTINE
    if not lists_files:
        upstream.projects["lib"].clear()
    assert await gate.files("lib") == {}
    upstream.extra.clear()
    del upstream.projects["lib"]
    if deleted == "release":
        upstream.add(OLD)
    for _ in range(3):
        assert NEW.filename not in await gate.files("lib")
    got = await gate.get(NEW.path("main"))
    assert (got.status, "quarantined" in got.reason) == (403, True)
    upstream.add(NEW)
    assert (await gate.get(NEW.path("main"))).body == NEW.data


async def test_an_empty_page_owns_only_a_name_that_has_had_files(serve, upstream, new_upstream):
    nexus = await new_upstream()
    gate = await serve(
        f'[index.nexus]\nupstream = "{nexus.url}"\npublic = false\n{EXPIRED}\n'
        f'[index.pypi]\nupstream = "{upstream.url}"\n[index.main]\nlayers = ["nexus", "pypi"]'
    )
    upstream.add(NEW), nexus.add(OLD)
    nexus.serials.clear()
    nexus.script(PAGE, EMPTY)
    assert [await gate.versions("lib"), await gate.versions("lib")] == [["2.0"], ["1.0"]]
    nexus.always = EMPTY
    assert [await gate.files("lib"), await gate.files("lib")] == [{}, {}]


@pytest.mark.parametrize(
    "body",
    [
        "",
        "<h1>Down for maintenance</h1>",
        '<p>See <a href="/status">status</a>, <a href="https://up.example/">up.example</a>',
        '{"error": "no \\"projects\\" today", "projects": null}',
        '{"message": "projects"}',
        '{"projects": [{"name": "a"}',
    ],
)
async def test_a_200_that_is_no_list_never_replaces_it(serve, upstream, body):
    gate = await serve(pypi=EXPIRED)
    upstream.add(OLD)
    await gate.simple("")
    upstream.always = reply(text=body)
    assert (await gate.simple("")).json()["projects"] == [{"name": "lib"}]


ODD = st.recursive(
    st.text('},{"\\] a'), lambda inner: st.lists(inner) | st.dictionaries(st.just("name"), inner)
)


@given(st.lists(ODD, max_size=8), st.sampled_from([None, 1]), st.integers(0, 60))
def test_a_json_list_is_read_as_json_wherever_it_is_cut(extras, indent, slice_size):
    entries = [{"x": x, "name": f"p{n}", "_last-serial": n} for n, x in enumerate(extras)]
    document = {"other": {"name": "no"}, "projects": entries, "meta": {"_last-serial": 9, "x": {}}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simple_parse, "_LIST_SLICE", slice_size)
        listed = list(simple_parse.parse_project_list(json.dumps(document, indent=indent).encode()))
    assert listed == [*((f"p{n}", n) for n in range(len(extras))), (None, 9)]


@pytest.mark.parametrize("href", ["a-b/", "a-b", "/a-b/", "/simple/a-b", "https://h/simple/A_b/"])
def test_a_bare_html_list_is_known_by_its_links(href):
    body = f'<a href="{href}">A_b</a><a href="/help">Help</a>'.encode()
    assert list(simple_parse.parse_project_list(body)) == [("a-b", None)]


async def test_a_mirror_with_no_serials_adds_but_undoes_nothing(serve, upstream, new_upstream):
    second = await new_upstream()
    gate = await serve(f'[index.pypi]\nupstream = ["{upstream.url}", "{second.url}"]\n{EXPIRED}')
    upstream.add(wheel("lib", "0.1"))
    upstream.add(OLD, serial=10, yanked="broken")
    await served(gate)
    second.add(OLD, NEW)
    second.serials["lib"] = None
    upstream.always = 403
    assert await served(gate) == (["0.1", "1.0", "2.0"], "10")
    assert (await gate.files("lib", "pypi"))[OLD.filename]["yanked"] == "broken"

    second.serials["lib"] = 11
    assert await served(gate) == (["1.0", "2.0"], "11")
    second.add(wheel("lib", "3.0"))
    second.serials["lib"] = None
    await gate.restart()
    assert await served(gate) == (["1.0", "2.0"], "11"), "it has sent one, so none is stale"


async def test_a_slow_first_byte_is_waited_for_and_asked_for_twice(serve, upstream, monkeypatch):
    monkeypatch.setattr("wheelgate.upstream.http.retries.RETRY_DEADLINE", 0.08)
    gate = await serve(pypi='timeout = "0.2s"')
    upstream.add(OLD)

    async def slowly(request):
        await asyncio.sleep(0.25)

    upstream.script(PAGE, never, slowly)
    assert await gate.versions("lib") == ["1.0"]


async def test_a_flat_page_is_an_upstream(serve, upstream):
    dists = wheel("jax_lib", "1.0+cu12"), sdist("cffi", "1.0.2-2"), sdist("tool-2fa")
    upstream.blobs |= {f"/whl/cu/{dist.filename}": dist.data for dist in dists}
    links = "".join(f'<a href="cu/{dist.filename}">cu/{dist.filename}</a>' for dist in dists)

    async def page(request):
        if request.path == "/whl/all.html":
            status = 304 if "If-None-Match" in request.headers else 200
            return await reply(status=status, text=links, headers={"ETag": '"1"'})(request)
        return None

    upstream.always = page
    gate = await serve(f'[index.main]\nupstream = "{upstream.base}/whl/all.html"\nflat = true')
    names = [each["name"] for each in (await gate.simple("")).json()["projects"]]
    assert names == ["cffi", "jax-lib", "tool-2fa"]
    for dist in dists:
        assert list(await gate.files(dist.project)) == [dist.filename]
        assert (await gate.get(dist.path("main", "-"))).body == dist.data
    assert (await gate.simple("jax")).status == 404
    assert sum("If-None-Match" not in r.headers for r in upstream.asked("all.html")) == 1
    upstream.always = 404
    assert (await gate.simple("other")).status == 502


def test_a_maintenance_page_is_no_flat_page():
    with pytest.raises(UpstreamError, match="lists no files"):
        simple_parse.parse_flat_page(b"<h1>Back soon</h1>", "https://upstream.example/", "pypi")


@pytest.mark.parametrize(
    ("status", "body", "headers"),
    [
        (203, BODY, []),
        (200, zlib.compress(BODY), [("Content-Encoding", "deflate")]),
        (200, gzip.compress(BODY[:9]) + gzip.compress(BODY[9:]), [("Content-Encoding", "x-gzip")]),
        (200, gzip.compress(gzip.compress(BODY)), [("Content-Encoding", "gzip, GZIP")]),
        (200, BODY, [("Content-Security-Policy", "a" * 20_000)]),
        (200, BODY, [("X-PyPI-Last-Serial", "8, 7")]),
    ],
    ids=["203", "deflate", "members", "twice", "long header", "serial repeated"],
)
async def test_what_proxies_do_to_a_page(gate, upstream, status, body, headers):
    headers = [*headers, ("X-PyPI-Last-Serial", "7")]
    upstream.always = reply(status=status, body=body, headers=headers)
    assert await served(gate) == (["1.0"], "7")


async def test_an_encoding_that_was_not_asked_for_is_named(gate, upstream):
    upstream.always = reply(body=b"x", headers={"Content-Encoding": "br"})
    assert "in br" in (await gate.simple("lib")).reason
