"""The form that makes a team's indexes, in headless Chromium."""

import pytest

from tests.gateway.web.test_browser import sign_in
from tests.gateway.web.visitor import signed_in
from tests.support.dists import wheel
from tests.support.programs import install

pytestmark = pytest.mark.services


async def test_a_team_is_made_with_staging_and_production(serve, upstream, page, tmp_path):
    gate = await serve("", env={"WHEELGATE_UPSTREAM": str(upstream.url)})
    upstream.add(wheel("lib"), wheel("acme-web", "9.0"))
    await sign_in(page, gate.base, gate.admin)
    await page.get_by_role("link", name="Settings").click()
    await page.get_by_label("Team name").fill("web")
    await page.get_by_label("Reserved names").fill("acme-*")
    await page.get_by_label("Upload to staging").check()
    await page.get_by_role("button", name="Add the team").click()
    await page.wait_for_url("**/-/indexes/web")
    await page.get_by_role("link", name="Settings").click()
    await page.get_by_text("added role.web").wait_for()
    again = await (await signed_in(gate)).post("/-/settings/teams", name="main")
    assert (again.status, "main exists already" in again.text) == (400, True)

    gate.settings = gate.running.app.settings
    token, release = await gate.token(roles=["web"]), wheel("acme-web")
    assert (await gate.upload(release, "web", token=token)).status == 403
    assert (await gate.upload(release, "web-staging", token=token)).status == 200
    assert (await gate.simple("acme-web", "web", token=token)).status == 404
    moved = await gate.act(
        "promote", "acme-web", "web-staging", to="web-hosted", version="1.0", token=token
    )
    assert moved.status == 200, moved.reason
    installed = await install("pip", gate.index_url("web", token), "acme-web", "lib", cwd=tmp_path)
    assert installed == {"acme_web": "1.0", "lib": "1.0"}
