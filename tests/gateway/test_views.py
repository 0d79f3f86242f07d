"""Views over HTTP, and through real installers."""

import re
from urllib.parse import urljoin

import pytest

from tests.support.dists import sdist, wheel
from tests.support.programs import install
from tests.support.upstream import JSON
from wheelgate.formats import simple_render

FOR, AT = "for/3.12-linux", "at/2021-01-01"
OLD, NEW = wheel("lib"), wheel("lib", "2.0")
FOREIGN = wheel("lib", "3.0", tag="cp27-cp27m-win32")


@pytest.fixture(autouse=True)
def releases(upstream):
    upstream.add(OLD, sdist("lib"), FOREIGN)
    upstream.add(NEW, upload_time="2022-01-01T00:00:00Z", serial=40)


async def links(gate, path, accept=JSON):
    reply = await gate.get(path, headers={"Accept": accept})
    assert reply.status == 200, reply.reason
    return {urljoin(gate.base + path, url) for url in re.findall(r'"(\.\./[^"]+)"', reply.text)}


@pytest.mark.parametrize("accept", [JSON, "text/html"])
async def test_a_view_has_fewer_of_the_same_urls(gate, accept):
    full = await links(gate, "/main/simple/lib/", accept)
    expected = {
        FOR: [OLD, NEW],
        AT: [OLD, sdist("lib"), FOREIGN],
        f"{AT}T00%3A00+02:00/{FOR}": [OLD],
        "at/1999-01-01": [],
    }
    for view, dists in expected.items():
        for root in ("/main", "", "/main"):
            listed = await links(gate, f"{root}/{view}/simple/lib/", accept)
            assert listed <= full
            assert {url.partition("#")[0] for url in listed} == {
                gate.base + dist.path("main") for dist in dists
            }
    assert await links(gate, "/main/simple/lib/", accept) == full


async def test_the_serial_is_the_page_s_and_versions_are_the_files(gate, upstream):
    upstream.extra["lib"] = {"versions": ["1.0", "2.0", "3.0", "4.0"]}
    reply = await gate.simple("lib", f"pypi/{FOR}")
    assert (reply.headers["X-PyPI-Last-Serial"], reply.json()["versions"]) == ("40", ["1.0", "2.0"])
    assert "X-PyPI-Last-Serial" not in (await gate.simple("lib", f"main/{FOR}")).headers


async def test_redirects_and_the_list_stay_inside_the_view(gate):
    root = f"/main/{AT}/{FOR}/simple"
    for path in (f"{root}/Lib", f"{root}/LIB/"):
        assert urljoin(path, (await gate.get(path)).headers["Location"]) == f"{root}/lib/"
    for path in (root, f"{root}/"):
        hrefs = re.findall(r'href="(.*?)"', (await gate.get(path)).text)
        assert [urljoin(path, href) for href in hrefs] == [f"{root}/lib/"]
    assert (await gate.simple("", f"main/{FOR}")).json() == (await gate.simple("")).json()


async def test_a_bad_view_gets_an_example_and_asks_no_upstream(gate, upstream):
    bad = ["for/3.12", "for/2.7-linux", "for/3.12-beos", "at/today", "at/2026-02-30", "for/"]
    bad += [f"{FOR}/{AT}", f"{AT}/{AT}", f"{AT}/fro/3.12-linux", "at/%0D%0A%FF", "at/" + "9" * 999]
    for view in bad:
        for project in ("lib", ""):
            reply = await gate.simple(project, f"main/{view}")
            assert (view, reply.status) == (view, 400)
            assert FOR in reply.text
    assert not upstream.requests


async def test_ownership_policy_and_changes_reach_a_view(serve, upstream):
    gate = await serve(more='[index.pypi.policy]\ndeny = ["lib>=2", "bad"]')
    view = f"main/{FOR}"
    assert await gate.versions("lib", view) == ["1.0"]
    assert [(await gate.simple(name, view)).status for name in ("bad", "absent")] == [403, 404]
    await gate.publish(wheel("lib", "9.0"))
    assert await gate.versions("lib", view) == ["9.0"]
    assert await gate.versions("lib", f"main/{AT}") == []
    assert (await gate.simple("lib", view, token=None)).status == 401


async def test_with_no_upload_time_a_file_counts_from_when_it_was_seen(gate, upstream):
    upstream.add(wheel("undated"), upload_time=None)
    assert await gate.versions("undated", f"main/{AT}") == []
    assert await gate.versions("undated", "main/at/9999-01-01") == ["1.0"]


async def test_a_host_name_s_index_has_views_and_an_index_may_be_named_at(serve):
    gate = await serve(pypi='hostnames = ["pypi.example"]', more="[index.at]\nhosted = true")
    await gate.publish(wheel("simple"), index="at")
    host = {"Host": "pypi.example"}
    assert "/packages/pypi/lib/" in (await gate.simple("lib", AT, headers=host)).text
    assert (await gate.simple("simple", "at", headers=host)).json()["versions"] == ["1.0"]
    assert await gate.versions("simple", f"at/{FOR}") == ["1.0"]


async def test_many_views_push_out_only_other_views(serve, monkeypatch):
    gate, rendered, render = await serve(top='memory_cache = "256KiB"'), [], simple_render.page_json
    monkeypatch.setattr(simple_render, "page_json", lambda *a: rendered.append(a) or render(*a))
    await gate.simple("lib")
    pages = gate.running.site.responses._responses
    before = dict(pages)
    for year in range(2030, 2180):
        assert (await gate.simple("lib", f"main/at/{year}-01-01")).status == 200
    assert dict(pages) == before != {}
    rendered.clear()
    for index in ("main", "main/at/2179-01-01", "main/at/21790101"):
        await gate.simple("lib", index)
    assert not rendered
    await gate.simple("lib", "main/at/2030-01-01")
    assert len(rendered) == 1


@pytest.mark.parametrize("tool", ["pip", "uv"])
async def test_installers(gate, upstream, tmp_path, tool):
    upstream.add(wheel("app", requires=["lib"]))
    for view, version in ((FOR, "2.0"), (f"{AT}T12:00:00Z/{FOR}", "1.0")):
        installed = await install(tool, gate.index_url(f"main/{view}"), "app", cwd=tmp_path)
        assert installed == {"app": "1.0", "lib": version}
