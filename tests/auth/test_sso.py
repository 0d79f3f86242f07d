"""People who sign in through an OpenID Connect provider."""

import time

import pytest

from tests.gateway.web.visitor import Visitor, through_sso
from tests.support.dists import wheel
from tests.support.programs import eventually
from wheelgate.auth import resolver
from wheelgate.auth.providers import configured
from wheelgate.auth.providers import issuer as issuer_module

ACME = wheel("acme")


@pytest.fixture
async def gate(serve, issuer, monkeypatch):
    monkeypatch.setattr(issuer_module, "MIN_INTERVAL", 0)
    issuer.people["dev"] = ["Engineering"]
    gate = await serve(**issuer.settings())
    await gate.publish(ACME)
    return gate


@pytest.fixture
def an_hour_later(gate, monkeypatch):
    async def check():
        monkeypatch.setattr(configured, "DUE_AFTER", 0)
        await gate.running.app.providers.check_people()

    return check


async def own_token(visitor, name="laptop"):
    made = await visitor.submit(await visitor.get("/-/tokens"), "/tokens", name=name)
    return made.texts(".copyable pre")[0]


@pytest.mark.parametrize("in_userinfo", [False, True])
async def test_sign_in_download_and_make_rotate_and_revoke_a_token(gate, issuer, in_userinfo):
    issuer.groups_in_userinfo = in_userinfo
    visitor, page = await through_sso(gate, issuer, "dev", place="-/tokens")
    assert (page.path, page.texts(".account span")) == ("/-/tokens", ["dev"])
    cookie = {"Cookie": f"wheelgate_session={visitor.cookie.value}"}
    download = await gate.get(ACME.path("main"), token=None, headers=cookie)
    assert (download.body, "private" in download.headers["Cache-Control"]) == (ACME.data, True)
    assert (await gate.get(ACME.path("main"), token=None)).status == 401
    assert (await gate.get("/-/api/tokens", token=None, headers=cookie)).status == 401

    old = await own_token(visitor)
    assert await gate.is_ok(ACME.path("main"), token=old)
    rotated = await visitor.submit(await visitor.get("/-/tokens"), "/rotate")
    new = rotated.texts(".copyable pre")[0]
    assert [await gate.is_ok(ACME.path("main"), token=t) for t in (old, new)] == [False, True]
    await visitor.submit(rotated, "/revoke")
    assert not await gate.is_ok(ACME.path("main"), token=new)


async def test_each_wrong_part_of_a_sign_in_is_refused(nodes, issuer):
    first, second = await nodes(**issuer.settings())
    issuer.people["dev"] = ["engineering"]
    wrong = {
        "iss": {"iss": "https://other.example"},
        "aud": {"aud": "other"},
        "azp": {"aud": ["wheelgate", "other"], "azp": "other"},
        "expired": {"exp": int(time.time()) - 1},
        "algorithm": {"algorithm": "HS256"},
        "signature": {"key": "stolen", "kid": "first"},
        "nonce": {"nonce": "replayed"},
    }
    for cause, issuer.tamper in wrong.items():
        _, page = await through_sso(first, issuer, "dev", second)
        assert (page.status, cause in page.text) == (401, True), cause
    issuer.tamper = {}

    attacker, victim = Visitor(first), Visitor(second)
    location = (await attacker.get("/-/sign-in/sso")).headers["Location"]
    own = (await victim.get("/-/sign-in/sso")).headers["Location"]
    planted = issuer.authorize(location, "dev")
    for stranger in (victim, Visitor(second)):
        page = await stranger.get(planted.raw_path_qs)
        assert (page.status, "state" in page.text) == (401, True)
    stolen_code = issuer.authorize(own, "dev").update_query(code=planted.query["code"])
    assert (await victim.get(stolen_code.raw_path_qs)).status == 401

    _, page = await through_sso(first, issuer, "dev", second, place="//other.example")
    assert (page.path, page.texts(".account span")) == ("/", ["dev"])


async def test_groups_are_read_again_and_a_leaver_is_stopped(gate, issuer, an_hour_later):
    visitor, _ = await through_sso(gate, issuer, "dev")
    token = await own_token(visitor)
    for groups, status in (([], 403), (["engineering"], 200)):
        issuer.people["dev"] = groups
        await an_hour_later()
        assert (await gate.simple("acme", token=token)).status == status
    del issuer.people["dev"]
    await an_hour_later()
    assert (await gate.simple("acme", token=token)).status == 401
    assert (await visitor.get("/-/tokens")).status == 401


async def test_an_outage_stops_sign_ins_and_only_later_installs(
    gate, issuer, an_hour_later, monkeypatch
):
    token = await own_token((await through_sso(gate, issuer, "dev"))[0])
    issuer.is_down = True
    await an_hour_later()
    assert (await Visitor(gate).get("/-/sign-in/sso")).status == 503
    assert (await gate.simple("acme", token=token)).status == 200
    monkeypatch.setattr(resolver, "CHECK_EVERY", -3 * 86400)
    await gate.restart()
    assert "not confirmed" in (await gate.simple("acme", token=token)).text
    assert (await gate.simple("acme")).status == 200


async def test_disabling_stops_a_person_on_every_node(nodes, issuer):
    first, second = await nodes(**issuer.settings())
    issuer.people |= {"dev": ["engineering"], "boss": ["admins"]}
    visitor, _ = await through_sso(second, issuer, "dev")
    token = await own_token(visitor)
    assert await second.is_ok("/main/simple/", token=token)
    await first.command("user", "disable", "DEV")

    async def is_refused():
        return not await second.is_ok("/main/simple/", token=token)

    await eventually(is_refused)
    assert (await visitor.get("/-/tokens")).status == 401
    assert (await through_sso(first, issuer, "dev"))[1].status == 403
    boss, page = await through_sso(first, issuer, "boss", place="-/people?user=dev")
    assert "disabled" not in (await boss.submit(page, "/enable")).text
    assert (await through_sso(first, issuer, "dev"))[1].status == 200
    assert await is_refused()
