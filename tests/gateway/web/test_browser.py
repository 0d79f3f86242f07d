"""The pages in headless Chromium."""

import pytest

from tests.gateway.web.visitor import project
from tests.support.dists import wheel
from tests.support.programs import install

pytestmark = pytest.mark.services


async def sign_in(page, base, token):
    await page.goto(base)
    await page.get_by_role("banner").get_by_role("link", name="Sign in").click()
    await page.get_by_role("heading", name="Sign in").wait_for()
    for folded in await page.get_by_text("Use a token instead").all():
        await folded.click()
    await page.get_by_label("Token").fill(token)
    await page.keyboard.press("Enter")
    await page.get_by_role("button", name="Sign out").wait_for()


async def find(page, name):
    await page.get_by_role("link", name="Search", exact=True).click()
    await page.get_by_role("searchbox").fill(name)
    await page.keyboard.press("Enter")
    await page.wait_for_url(f"**?q={name}")
    await page.locator("main").get_by_role("link", name=name).click()


@pytest.mark.field_case(36)
@pytest.mark.parametrize("prefix", ["", "/tools/gate"])
async def test_search_read_why_and_yank(serve, upstream, page, tmp_path, prefix):
    policy = '[index.pypi.policy]\ndeny = ["lib<2"]'
    gate = await serve(top=f'path_prefix = "{prefix}"', pypi=policy)
    upstream.add(wheel("lib", "1.0"), wheel("lib", "2.0"))
    await gate.publish(wheel("acme", "1.0"), wheel("acme", "2.0"))
    index_url = gate.index_url().replace("/main/", f"{prefix}/main/")
    assert await install("pip", index_url, "acme", cwd=tmp_path) == {"acme": "2.0"}

    await sign_in(page, gate.base + prefix, gate.admin)
    assert await page.evaluate("document.cookie") == ""
    await find(page, "lib")
    await page.locator("#releases").get_by_role("link", name="1.0").click()
    await page.get_by_text('Left out: deny "lib<2" (policy of pypi)').wait_for()

    await find(page, "acme")
    await page.get_by_text("Yank", exact=True).click()
    await page.get_by_role("textbox", name="Reason").fill("Loses data")
    await page.get_by_role("button", name="Yank 2.0").click()
    await page.get_by_text("yanked Loses data").wait_for()
    assert page.url.startswith(gate.base + prefix + project("acme"))
    assert await install("pip", index_url, "acme", cwd=tmp_path) == {"acme": "1.0"}


async def test_by_keyboard_on_a_phone_with_a_hostile_readme(gate, upstream, page):
    name = "acme" + "-long" * 20
    readme = (
        f'<img src="{upstream.base}/pixel.png" onerror="document.title=1">\n\n'
        f"<script>document.title=1</script>\n\n    {'wide ' * 80}\n"
    )
    fields = f"Summary: {'x' * 300}\nDescription-Content-Type: text/markdown"
    await gate.publish(wheel(name, fields=fields, description=readme))
    await page.set_viewport_size({"width": 360, "height": 700})
    await sign_in(page, gate.base, gate.admin)

    await page.get_by_role("radio", name="pip").focus()
    for key in ("ArrowRight", "Tab", "Tab", "Enter"):
        await page.keyboard.press(key)
    await page.get_by_role("button", name="Copied").wait_for()
    assert f'"{gate.base}/main/simple/"' in await page.evaluate("navigator.clipboard.readText()")

    for path in ("/", "/-/search", "/-/activity", "/-/operations", "/-/tokens", project(name)):
        await page.goto(gate.base + path)
        assert await page.evaluate("document.documentElement.scrollWidth") == 360, path
    assert name in await page.title()
    assert upstream.requests == []
