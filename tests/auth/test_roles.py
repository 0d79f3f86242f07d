"""Grants, roles, and what a token made with a token can do."""

import pytest

from tests.support.dists import wheel
from tests.support.gateway import standard
from wheelgate.core.errors import Forbidden, Invalid

ACME = wheel("acme")


async def make(gate, token, **body):
    return await gate.request("POST", "/-/api/tokens", json=body, token=token)


async def test_upload_promote_and_manage_are_granted_apart(serve):
    gate = await serve(more="[index.prod]\nhosted = true")
    await gate.publish(ACME)
    outcomes = {}
    for number, action in enumerate(("upload", "promote", "manage", "write")):
        token = await gate.token(f"{action}:*:*")
        replies = [
            await gate.upload(wheel("acme", f"2.{number}"), token=token),
            await gate.act("promote", "acme", token=token, to="prod", version="1.0"),
            await gate.act("yank", "acme", token=token, version="1.0"),
        ]
        outcomes[action] = [reply.status for reply in replies]
    assert outcomes == {
        "upload": [200, 403, 403],
        "promote": [403, 200, 403],
        "manage": [403, 403, 200],
        "write": [200, 200, 200],
    }


async def test_grants_are_judged_when_the_request_comes(serve, upstream):
    role = '[role.reader]\ngrants = ["read:main:{}"]\n'
    gate = await serve(more=role.format("*"))
    upstream.add(wheel("lib"))
    by_grant, by_role = await gate.token("read:main:*"), await gate.token(roles=["reader"])
    assert (await gate.simple("lib", token=by_role)).status == 200
    config = standard(upstream.url, more=role.format("acme") + "[index.team]\nhosted = true")
    await gate.restart(config.replace('["local", "pypi"]', '["local", "team", "pypi"]'))
    assert (await gate.simple("lib", token=by_grant)).status == 200
    assert (await gate.simple("lib", token=by_role)).status == 403


async def test_a_token_s_token_has_no_more_rights_or_life_and_ends_with_it(gate):
    day = await gate.token("admin:*:*", name="day", lifetime=86400)
    assert (await make(gate, day, name="long", grants=["admin"], expires="2d")).status == 400
    child = (await make(gate, day, name="child", grants=["admin"])).json()
    listed = {t["name"]: t for t in (await gate.get("/-/api/tokens")).json()["tokens"]}
    assert child["expires"] == listed["day"]["expires"]
    rotate = f"/-/api/tokens/{gate.folder.name}-1/rotate"
    assert (await gate.request("POST", rotate, token=child["token"])).status == 403
    assert (await gate.request("DELETE", "/-/api/tokens/day")).json()["also"] == ["child"]
    assert (await gate.simple("", token=child["token"])).status == 401


async def test_a_person_s_token_has_only_what_they_have_now(serve, issuer):
    gate = await serve(**issuer.settings())
    tokens, person = gate.running.app.tokens, await gate.person("dev", "engineering")
    with pytest.raises(Forbidden, match="does not have"):
        await tokens.create(person, "more", ["manage:local:*"])
    with pytest.raises(Invalid, match="90d"):
        await tokens.create(person, "longer", lifetime=91 * 86400)
    narrow = (await tokens.create(person, "narrow", ["read:main:*"])).secret
    assert (await make(gate, narrow, name="wider", grants=["upload:local:acme"])).status == 403
    inherited = (await make(gate, narrow, name="inherited")).json()["token"]
    assert (await gate.upload(ACME, token=inherited)).status == 403
    whole = (await tokens.create(person, "whole")).secret
    assert (await gate.upload(ACME, token=whole)).status == 200
    assert (await gate.simple("acme", token=narrow)).status == 200
    await gate.person("dev", "sales")
    for token in (narrow, inherited, whole):
        assert (await gate.simple("acme", token=token)).status == 403


async def test_people_see_and_revoke_only_their_own_tokens(serve, issuer):
    gate = await serve(**issuer.settings())
    tokens = gate.running.app.tokens
    mine, theirs = [
        await tokens.create(await gate.person(name, "engineering"), "laptop") for name in "ab"
    ]
    listed = (await gate.get("/-/api/tokens", token=mine.secret)).json()["tokens"]
    assert [token["id"] for token in listed] == [mine.token.id]
    path = f"/-/api/tokens/{theirs.token.id}"
    assert (await gate.request("DELETE", path, token=mine.secret)).status == 404
    await gate.running.site.authenticator.note_uses()
    listed = (await gate.get("/-/api/tokens")).json()["tokens"]
    assert {t["owner"]: bool(t["last_used"]) for t in listed if t["owner"]} == {
        "a": True,
        "b": False,
    }


async def test_two_tokens_of_one_name_are_told_apart(gate):
    for version in ("1.0", "2.0"):
        token = await gate.token("upload:local:*", name="ci")
        assert (await gate.upload(wheel("acme", version), token=token)).status == 200
        await gate.request("DELETE", "/-/api/tokens/ci")
    rows = (await gate.get("/-/api/activity?project=acme")).json()["events"]
    assert len({row["via"] for row in rows if row["actor"] == "ci"}) == 2
