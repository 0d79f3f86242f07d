import sys
import time
from pathlib import Path

from tests.gateway.web.visitor import Visitor, project, signed_in
from tests.support.dists import wheel
from tests.support.gateway import standard
from tests.support.programs import BIN, eventually, run
from wheelgate.services import activity, search
from wheelgate.services.traffic import PERIODS, by_step
from wheelgate.store.tables import cached_files, followed

PAGES = ("/", "/-/search", "/-/activity", "/-/operations")
REPORTS = ("/-/api/search", "/-/api/activity", "/-/api/status")


async def found(gate, query, **options):
    report = (await gate.get(f"/-/api/search?{query}", **options)).json()
    return [f"{hit['layer']}/{hit['project']}" for hit in report["results"]]


async def test_home_draws_the_layers_and_its_pip_snippet_works(gate, tmp_path):
    await gate.publish(wheel("acme"))
    home = await (await signed_in(gate)).get("/")
    assert home.texts(".overlay li .heading > a") == ["local", "pypi"]
    assert home.texts(".tabs label") == ["pip", "uv", "Poetry", "twine", "bandersnatch", "Views"]
    script = f"unset PIP_CONFIG_FILE\n{home.tree.css_first('.panel pre').text()} --user"
    await run("sh", "-c", script, cwd=tmp_path, env={"TOKEN": gate.admin, "PATH": f"{BIN}:/bin"})
    assert gate.index_url() in next(tmp_path.rglob("pip.conf")).read_text()
    for node in home.tree.css("link, script"):
        asset = await gate.get(home.resolve(node.attrs.get("href") or node.attrs["src"]))
        assert "immutable" in asset.headers["Cache-Control"]
    assert (await gate.get("/-/static/..%2Froutes.py")).status == 404


async def test_search(serve, upstream):
    gate = await serve(main='[index.main.policy]\ndeny = ["http-evil"]')
    await gate.publish(wheel("acme-http"), wheel("billing", fields="Summary: 100% HTTP invoices"))
    client = wheel("requests", fields="Summary: An HTTP client")
    namesake = wheel("billing", fields="Summary: A public namesake")
    for dist in (wheel("http"), wheel("http-evil"), client, namesake):
        upstream.add(dist)
        await gate.get(dist.path("pypi") + ".metadata")
    await gate.simple("", "pypi")
    upstream.requests.clear()

    everything = ["pypi/http", "local/acme-http", "local/billing", "pypi/requests"]
    assert await found(gate, "q=Http") == everything
    assert sorted(await found(gate, "q=")) == sorted(everything)
    assert await found(gate, "q=ACME_http") == ["local/acme-http"]
    assert await found(gate, "q=client+requests") == ["pypi/requests"]
    assert await found(gate, "q=%25") == await found(gate, "q=billing") == ["local/billing"]
    assert await found(gate, "q=namesake") == await found(gate, "q=%00%ff/") == []
    assert await found(gate, "q=http&index=local") == ["local/acme-http", "local/billing"]
    assert upstream.requests == []

    upstream.add(wheel("Fresh.Lib"))
    visitor = await signed_in(gate)
    link = (await visitor.get("/-/search?q=Fresh_Lib")).link("Look up fresh-lib in main")
    assert (await visitor.get(link)).texts("h1") == ["fresh-lib 1.0"]


async def test_search_and_activity_are_paged_within_a_grant(gate, monkeypatch):
    monkeypatch.setattr(search, "PER_PAGE", 2)
    monkeypatch.setattr(activity, "PER_PAGE", 2)
    names = [f"acme-{n}" for n in range(3)]
    await gate.publish(*map(wheel, [*names, "acme", "acme2", "acme3"]))
    visitor = await signed_in(gate, await gate.token("read:main:acme-*"))
    for path, selector, label, expected in (
        ("/-/search?q=acme", ".results a", "Next", names),
        ("/-/indexes/local", ".results a", "Next", names),
        ("/-/activity", "td a", "Older", names[::-1]),
    ):
        first = await visitor.get(path)
        second = await visitor.get(first.link(label))
        assert [first.texts(selector), second.texts(selector)] == [expected[:2], expected[2:]]
        assert second.link(label) is None


async def test_activity_is_filtered(serve):
    gate = await serve(local="anonymous_read = true")
    await gate.publish(wheel("acme-a"), wheel("other"))
    token = await gate.token("write:local:*", name="ci")
    await gate.act("yank", "acme-a", token=token)

    async def events(query, **options):
        report = (await gate.get(f"/-/api/activity?{query}", **options)).json()
        return [(each["action"].split()[0], each["actor"]) for each in report["events"]]

    assert await events("project=Acme_A") == [("yank", "ci"), ("add", "gate0-1")]
    assert await events("actor=ci&index=local") == [("yank", "ci")]
    assert await events("index=pypi") == []
    assert await events("log=audit") == [("create", "command line")] * 2
    assert await events("before=2", token=None) == [("add", None)]
    assert (await gate.get("/-/activity?actor=ci", token=None)).status == 401
    assert (await gate.get("/-/activity?log=audit", token=token)).status == 403
    for bad in ("activity?log=x", f"activity?before={2**64}", "search?page=0", "status?period=1y"):
        assert (await gate.get(f"/-/api/{bad}")).status == 400


async def test_no_private_name_is_shown_without_its_grant(serve, upstream, new_upstream):
    vendor = await new_upstream()
    more = (
        f'[index.secret-vendor]\nupstream = "{vendor.url}"\ntoken = "t"\n'
        f'[index.secret-copy]\nfollow = "{vendor.url}"\n'
        f'[index.away]\nupstream = "{upstream.url}"\noffline = true'
    )
    gate = await serve(main='reserved = ["secret-*"]', more=more)
    hosted, bought, public = wheel("secret-app"), wheel("secret-sdk"), wheel("lib")
    await gate.publish(hosted, wheel("mine"))
    vendor.add(bought, dropped := wheel("secret-sdk", "0.1"))
    upstream.add(public)
    for dist, index in ((hosted, "main"), (bought, "secret-vendor"), (public, "main")):
        assert await gate.is_ok(dist.path(index))
    vendor.remove(dropped)
    await gate.act("refresh", "secret-sdk", "secret-vendor")
    await gate.simple("secret-typo", "away")

    async def everything(token):
        paths = (*PAGES, *REPORTS, "/-/indexes/pypi", "/-/search?q=e", project("lib", "pypi"))
        replies = [await gate.get(path, token=token) for path in paths]
        assert {reply.status for reply in replies} == {200}
        return " ".join(reply.text for reply in replies)

    shown = await everything(gate.admin)
    for name in ("secret-app", dropped.filename, "secret-typo", "secret-copy", upstream.url):
        assert name in shown
    for token in (None, await gate.token("read:main:mine")):
        shown = await everything(token)
        assert ("secret" in shown, upstream.url in shown) == (False, False)
        assert ("projects/lib" in shown, "projects/mine" in shown) == (True, bool(token))
        real, unreal = [await gate.get(project(n), token=token) for n in ("secret-app", "secret-x")]
        assert real.status == unreal.status == (403 if token else 401)


async def test_a_wholly_private_gateway_shows_only_the_way_in(serve):
    gate = await serve("[index.secret]\nhosted = true")
    replies = [await gate.get(path, token=None) for path in (*PAGES, *REPORTS)]
    assert [reply.status for reply in replies] == [200] + [401] * 6
    assert not any("secret" in reply.text for reply in replies)


async def test_operations(serve, upstream):
    gate = await serve(standard(upstream.url, top="read_ahead = false"))
    dist = wheel("lib", size=4096)
    upstream.add(dist, serial=10)
    for _ in range(4):
        await gate.get(dist.path("main"))
        await eventually(lambda: gate.running.app.store.db.read(cached_files.total_size))
    upstream.serials["lib"] = 9
    upstream.projects["lib"].clear()
    await gate.act("refresh", "lib", "pypi")

    report = (await gate.get("/-/api/status")).json()
    total, (pypi,) = report["total"], report["upstreams"]
    assert (total["requests"], total["hit_rate"]) == (4, 0.5)
    assert (total["bytes_saved"], report["cache_bytes"]) == (3 * len(dist.data), len(dist.data))
    assert (pypi["state"], pypi["stale_serials"]) == ("up", 1)
    assert report["top_downloads"] == [{"index": "pypi", "project": "lib", "downloads": 4}]
    await gate.running.app.indexes.cached["pypi"].page_client.mark_down(upstream.url)
    page = await Visitor(gate).get("/-/operations?period=30d")
    assert page.texts(".chart b")[:2] == ["4", "50%"]
    assert page.texts("td .badge") == ["down"]
    assert len(page.tree.css("rect")) == 3 * 30


async def test_follower_lag(serve, upstream):
    gate = await serve(f'offline = true\n[index.copy]\nfollow = "{upstream.url}"')
    progress = followed.SyncState(cursor=7, synced_at=time.time() - 3 * 86400)
    await gate.running.app.store.db.write(followed.save_progress, "copy", progress)
    assert "3 days 7 0" in (await (await signed_in(gate)).get("/-/operations")).text


def test_counters_fall_into_their_steps():
    day, sent = 86400, ("requests", "files", "200")
    rows = [(100 * day, sent, 1), (100 * day + 3600, sent, 2), (99 * day + 3600, sent, 5)]
    rows += [(100 * day, ("requests", "other", "200"), 9)]
    steps = by_step(PERIODS["30d"], 100.5 * day, rows)
    assert [step.requests for step in steps] == [0] * 28 + [5, 3]


async def test_tokens_are_made_and_revoked(gate):
    visitor = await signed_in(gate)
    page = await visitor.submit(await visitor.get("/-/tokens"), "tokens", name="a@b", grants="x")
    assert (page.status, "is not a grant" in page.text) == (400, True)
    page = await visitor.submit(page, "tokens", name="a@b", grants="read:main:*", expires="1d")
    (secret,) = page.texts(".notice pre")
    assert await gate.is_ok("/local/simple/", token=secret)
    assert secret not in (await visitor.get("/-/tokens")).source
    await visitor.submit(page, "/revoke")
    assert not await gate.is_ok("/local/simple/", token=secret)


async def test_nothing_heavy_loads_before_a_page_is_asked_for():
    heavy = {"jinja2", "readme_renderer", "docutils", "pygments"}
    code = (
        f"import sys, wheelgate.gateway.server.instance; print(sorted({heavy} & set(sys.modules)))"
    )
    assert (await run(sys.executable, "-c", code, cwd=Path(__file__).parents[3])).out == "[]\n"
