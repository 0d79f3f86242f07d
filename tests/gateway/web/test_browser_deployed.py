"""The pages in Chromium as they are deployed: over HTTPS, under a prefix, on two nodes."""

import itertools

import pytest

from tests.gateway.web.test_browser import sign_in
from tests.gateway.web.visitor import project
from tests.support import services
from tests.support.dists import wheel
from tests.support.programs import Authority, eventually, free_port

pytestmark = pytest.mark.services
LONG = "an-index-with-a-very-long-name-" + "x" * 19
LIB, ACME = wheel("lib"), wheel("acme")
SCROLLS = "document.documentElement.scrollWidth > innerWidth"


@pytest.fixture
async def site(serve, postgres, upstream, issuer, tmp_path):
    """The front URL and a node. nginx sends each request to the other node than the last."""
    port, lines, authority = free_port(), issuer.settings(), Authority(tmp_path)
    base = f"https://127.0.0.1:{port}/tools/gate"
    lines["top"] += (
        f'database = "{postgres.new_database()}"\nblobs = "{tmp_path / "blobs"}"\n'
        f'path_prefix = "/tools/gate"\ntrusted_proxies = ["127.0.0.1"]\npublic_url = "{base}"'
    )
    lines["more"] += (
        f'[index.{LONG}]\nhosted = true\n[index.{LONG[:-1]}o]\nlayers = ["{LONG}", "main"]\n'
    )
    nodes = [await serve(pypi='policy.deny = ["lib>=2"]', **lines) for _ in range(2)]
    upstream.add(LIB, wheel("lib", "2.0"))
    await nodes[0].publish(ACME)
    await nodes[0].publish(wheel("tool"), index=LONG)
    server = (
        f"listen 127.0.0.1:{port} ssl; ssl_certificate {authority.cert_file};"
        f"ssl_certificate_key {authority.cert_file}; location / {{ proxy_pass http://nodes;"
        "proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Proto https; }"
    )
    pool = "".join(f"server 127.0.0.1:{node.port};" for node in nodes)
    with services.nginx(tmp_path, port, server, f"upstream nodes {{ {pool} }}"):
        yield f"{base}/", nodes[1]


async def test_the_response_to_a_bad_release(site, page):
    base, node = site
    tokens = node.running.app.tokens
    token = (await tokens.create(await node.person("dev", "engineering"), "laptop")).secret
    assert await node.is_ok(LIB.path("main"), token=token)
    await node.running.usage.flush()
    await sign_in(page, base, node.admin)

    await page.get_by_role("link", name="Blocks").click()
    for action, fields in (("block", "lib==1.0"), ("waive", "lib==2.0")):
        form = page.locator(f"form[action$='/{action}']")
        await form.get_by_label("Rule").fill(fields)
        await form.get_by_label("Reason").fill("Steals <b>tokens</b>")
        await form.get_by_role("button").dblclick()
        await page.get_by_role("rowheader", name=fields).wait_for()

    async def only_the_fix_is_listed():
        return await node.versions("lib") == ["2.0"]

    await eventually(only_the_fix_is_listed)

    async def exposure_is_shown():
        await page.goto(f"{base}-/operations")
        return await page.get_by_role("button", name="Dismiss").count()

    await eventually(exposure_is_shown, 30)
    await page.get_by_role("link", name="1 client").click()
    await page.locator("table").get_by_text("dev").first.wait_for()
    await page.go_back()
    await page.get_by_role("button", name="Dismiss").click()
    await page.get_by_role("button", name="Dismiss").wait_for(state="detached")
    await page.get_by_role("link", name="Report").click()
    await page.locator("main").get_by_text("lib").first.wait_for()

    await page.get_by_role("link", name="People").click()
    await page.get_by_text("Disable", exact=True).click()
    await page.get_by_role("button", name="Disable dev").click()
    await page.get_by_text("disabled", exact=True).wait_for()

    async def is_locked_out():
        return (await node.simple("lib", token=token)).status == 401

    await eventually(is_locked_out)


async def test_double_clicks_hashes_and_going_back(site, page):
    base, node = site
    await sign_in(page, base, node.admin)
    await page.goto(f"{base}-/tokens/")
    await page.get_by_label("Name", exact=True).fill("ci")
    await page.get_by_label("Grants").fill("read:main:*")
    await page.get_by_role("button", name="Make token").dblclick(delay=10)
    assert await node.is_ok("/main/simple/", token=await page.locator(".notice pre").inner_text())

    await page.goto(base + project("acme")[1:])
    await page.get_by_text("SHA-256").click()
    await page.locator(".hash").get_by_role("button", name="Copy").click()
    assert await page.evaluate("navigator.clipboard.readText()") == ACME.sha256
    await page.get_by_text("Yank", exact=True).click()
    await page.get_by_role("button", name="Yank 1.0").dblclick(delay=10)
    await page.get_by_text("Yanked 1 file").wait_for()
    await page.get_by_role("link", name="Search", exact=True).click()
    await page.get_by_role("searchbox").wait_for()
    await page.go_back()
    await page.get_by_text("This release is yanked").wait_for()
    assert await page.get_by_text("Yanked 1 file").count() == 0


async def test_long_index_names_fit_a_phone_and_a_desktop(site, page):
    base, node = site
    await node.person("dev", "engineering")
    await node.token(f"write:{LONG}:*")
    await sign_in(page, base, node.admin)
    sections = (
        "search",
        "activity",
        "operations",
        "blocks",
        "report",
        "who?project=lib",
        "tokens",
        "people",
    )
    paths = ["", *(f"-/{name}" for name in sections), f"-/indexes/{LONG}"]
    paths += [project("tool", name)[1:] for name in (LONG, f"{LONG[:-1]}o")]
    too_wide = []
    for width, path in itertools.product((360, 1100), paths):
        await page.set_viewport_size({"width": width, "height": 700})
        await page.goto(base + path)
        too_wide += [(width, path)] * await page.evaluate(SCROLLS)
    assert too_wide == []


async def test_finding_why_and_what_was_done(site, page, upstream):
    base, node = site
    await node.token("read:main:*", name="old", lifetime=0.001)
    await node.publish(wheel("tool2", fields="Summary: Über tools"))
    await page.goto(f"{base}-/search?q=acme")
    await page.get_by_role("link", name="Sign in to look it up").wait_for()
    assert upstream.requests == []
    await sign_in(page, base, node.admin)
    main = page.locator("main")
    for text in ("tool2==2.0", "tool2[socks]", "über"):
        await page.goto(f"{base}-/search")
        await page.get_by_role("searchbox").fill(text)
        await page.keyboard.press("Enter")
        await main.get_by_role("link", name="tool2", exact=True).wait_for()

    block = {"rule": "lib==2.0", "reason": "Bad"}
    assert (await node.request("POST", "/-/api/block", json=block)).status == 200

    async def both_rules_show():
        await page.goto(base + project("lib", query="?version=2.0")[1:])
        return await page.locator("#files .reason").count() == 2

    await eventually(both_rules_show)

    await page.goto(base + project("acme")[1:])
    await page.get_by_text("Promote", exact=True).click()
    await page.get_by_role("button", name="Promote 1.0").click()
    await page.get_by_text(f"Promoted 1 file to {LONG}").wait_for()
    await page.get_by_text("Delete", exact=True).click()
    await page.get_by_role("textbox", name="Reason").fill("Leaks a key")
    await page.get_by_role("button", name="Delete 1.0").dblclick(delay=10)
    await page.get_by_text("Deleted 1 file").wait_for()

    await page.goto(f"{base}-/activity?index=main&actor=GATE1-1")
    shown = (await main.locator("table").inner_text()).lower()
    assert ("promot" in shown, "leaks a key" in shown) == (True, True)
    async with page.expect_download() as download:
        await main.get_by_role("link", name="CSV").click()
    assert "Leaks a key" in (await (await download.value).path()).read_text()
    await page.goto(f"{base}-/tokens")
    await page.get_by_role("rowheader", name="old").get_by_text("expired").wait_for()


async def test_both_nodes_show_one_node_s_outage_and_downloads(site, page, upstream):
    base, node = site
    await sign_in(page, base, node.admin)

    async def both_show(selector, text):
        async def is_shown():
            await page.goto(f"{base}-/operations")
            return await page.locator(selector, has_text=text).count()

        async def twice():
            return await is_shown() and await is_shown()

        await eventually(twice)

    assert await node.is_ok(LIB.path("main"))
    await both_show("ol.rows li", "lib")
    await both_show(".badge.good", "up")
    await upstream.stop()
    for name in ("one", "two"):
        assert (await node.simple(name)).status == 502
    await both_show(".badge.bad", "down")
