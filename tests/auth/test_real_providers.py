"""A real browser, a real OpenID Connect provider and a real directory."""

import aiohttp
import pytest

from tests.auth.test_login import log_in, use_every_client
from tests.auth.test_sso import own_token
from tests.gateway.web.visitor import Visitor, project
from tests.support.dists import wheel
from tests.support.programs import Authority, Service, free_port, tool
from tests.support.services import Slapd
from wheelgate.auth.providers import configured

pytestmark = pytest.mark.services


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def slapd(tmp_path, authority):
    with Slapd(tmp_path, authority) as service:
        yield service


@pytest.fixture
async def gate(serve, slapd, authority):
    return await serve(top=f'ca_file = "{authority.ca_file}"', more=slapd.settings())


async def with_password(gate, user="dev", password="pass word "):
    visitor = Visitor(gate)
    form = await visitor.get("/-/sign-in")
    return visitor, await visitor.submit(form, "sign-in", user=user, password=password)


async def test_login_through_a_provider_until_it_revokes_the_person(
    serve, page, tmp_path, monkeypatch
):
    port = free_port()
    url, command = f"http://127.0.0.1:{port}", [tool("oidc", "oidc-provider-mock"), "--port", port]
    settings = f"""
        [sso]
        issuer = "{url}"
        client_id = "wheelgate"
        client_secret = "hush"
        [role.developer]
        groups = ["engineering"]
        grants = ["read:main:*", "upload:main:acme*"]
    """

    async def approve(code):
        await page.goto(f"{gate.base}/-/sign-in?next=-/login%3Fcode%3D{code}")
        await page.get_by_role("link", name="single sign-on").click()
        await page.locator("input[name=sub]").first.fill("dev")
        await page.get_by_role("button", name="Authorize").click()
        await page.get_by_role("button", name="Approve").click()
        await page.get_by_text("Go back to your terminal").wait_for()

    async def state():
        monkeypatch.setattr(configured, "DUE_AFTER", 0)
        await gate.running.app.providers.check_people()
        return [(u["state"], u["roles"]) for u in (await gate.get("/-/api/users")).json()["users"]]

    # The provider's page takes its styles from the internet.
    await page.route(
        lambda asked: not asked.startswith("http://127.0.0.1"),
        lambda route: route.fulfill(content_type="text/css", body=""),
    )
    with Service(port, *command, cwd=tmp_path):
        async with aiohttp.ClientSession(raise_for_status=True) as provider:
            await provider.put(f"{url}/users/dev", json={"groups": ["engineering"]})
            gate = await serve(more=settings)
            await log_in(gate.base, tmp_path, approve)
            await use_every_client(gate, tmp_path)
            assert await state() == await state() == [("active", ["developer"])]
            await provider.post(f"{url}/users/dev/revoke-tokens")
            assert await state() == [("gone", ["developer"])]


async def test_a_browser_signs_in_by_ldap_and_downloads_a_private_file(gate, page):
    await gate.publish(acme := wheel("acme"))
    await page.goto(f"{gate.base}/-/sign-in?next={project('acme')[1:]}")
    await page.get_by_label("User name").fill("DEV")
    await page.get_by_label("Password").fill("pass word ")
    await page.keyboard.press("Enter")
    async with page.expect_download() as download:
        await page.get_by_role("link", name=acme.filename).click()
    assert (await (await download.value).path()).read_bytes() == acme.data


async def test_only_the_right_password_of_one_person_signs_in(gate):
    wrong = [("dev", ""), ("dev", "pass word"), ("nobody", "x")]
    wrong += [(name, "pass word ") for name in ("*", "d*", "dev)(cn=*", "")]
    pages = [(await with_password(gate, *pair))[1] for pair in wrong]
    assert {(page.status, *page.texts(".notice")) for page in pages} == {
        (401, "The user name or the password is wrong.")
    }
    assert (await with_password(gate))[1].texts(".account span") == ["dev"]


async def test_past_the_limit_a_right_guess_looks_like_a_wrong_one(serve, slapd):
    url = f"ldap://127.0.0.1:{slapd.plain_port}"
    gate = await serve(top='rate_limit.failed_auth = "2/hour"', more=slapd.settings(url))
    guesses = ["a", "b", "c", "pass word "]
    statuses = [(await with_password(gate, password=each))[1].status for each in guesses]
    assert statuses == [401, 401, 429, 429]


async def test_an_untrusted_certificate_gets_no_password(serve, slapd, monkeypatch):
    from wheelgate.auth.providers import ldap

    monkeypatch.setattr(ldap, "is_loopback", lambda host: False)
    for url in (None, f"ldap://127.0.0.1:{slapd.plain_port}"):
        _, page = await with_password(await serve(more=slapd.settings(url)))
        assert (page.status, "certificate" in page.text) == (502, True)


async def test_an_outage_stops_nobody_and_a_name_s_next_holder_gets_nothing(
    gate, slapd, monkeypatch
):
    token = await own_token((await with_password(gate))[0])
    monkeypatch.setattr(configured, "DUE_AFTER", 0)

    async def status():
        await gate.running.app.providers.check_people()
        return (await gate.simple("", token=token)).status

    assert await status() == 200
    slapd.stop()
    assert (await status(), (await with_password(gate))[1].status) == (200, 502)
    with slapd.start().admin() as admin:
        admin.delete(f"cn=engineering,{slapd.BASE}")
        assert await status() == 403
        admin.delete(slapd.DEV)
        slapd.add_dev(admin)
    assert (await with_password(gate))[1].status == 200
    assert await status() == 401
