import asyncio
import base64
import json

import pytest

from tests.support.dists import wheel

ACME = wheel("acme")


@pytest.mark.field_case(29)
async def test_a_refusal_is_the_same_for_names_that_exist_and_names_that_do_not(gate, upstream):
    upstream.add(wheel("lib"))
    await gate.publish(ACME)
    for token, status in [(None, 401), ("wrong", 401), (await gate.token("read:pypi:*"), 403)]:
        replies = [await gate.simple(name, token=token) for name in ("acme", "lib", "absent")]
        assert {(r.status, r.body) for r in replies} == {(status, replies[0].body)}
        assert replies[0].headers.get("WWW-Authenticate", "Basic").startswith("Basic")
        assert ("WWW-Authenticate" in replies[0].headers) == (status == 401)
    assert upstream.requests == []


@pytest.mark.parametrize(
    "path", ["/main/simple/acme/", ACME.path("main"), ACME.path("local") + ".metadata"]
)
async def test_a_warm_answer_is_still_guarded(gate, path):
    await gate.publish(ACME)
    other = await gate.token("read:local:other")
    for _ in range(3):
        statuses = [
            (await gate.get(path, token=token)).status for token in (gate.admin, None, other)
        ]
        assert statuses == [200, 401, 403]


async def test_grants(serve):
    gate = await serve(more="[index.team]\nhosted = true")
    writer, reader = await gate.token("write:main:acme-*"), await gate.token("read:*:*")
    tool = wheel("acme-tool")
    attempts = [(tool, "local", None), (tool, "local", reader), (ACME, "main", writer)]
    attempts += [(tool, "team", writer), (tool, "main", writer)]
    statuses = [(await gate.upload(d, index, token=token)).status for d, index, token in attempts]
    assert statuses == [401, 403, 403, 403, 200]
    assert (await gate.simple("acme-tool", token=writer)).status == 200
    assert [(await gate.simple("", "local", token=t)).status for t in (writer, reader)] == [
        403,
        200,
    ]


async def test_basic_takes_any_user_name(gate):
    for user in ("__token__", "a@b.c", "\u00e4", ""):
        header = "Basic " + base64.b64encode(f"{user}:{gate.admin}".encode()).decode()
        assert (await gate.simple("", "local", headers={"Authorization": header})).status == 200
    for header in ("Basic !!!", "Basic", "Digest x", "Basic \u00e4"):
        assert (await gate.simple("", "local", headers={"Authorization": header})).status == 401


async def test_a_cached_index_with_credentials_is_private(serve, upstream):
    upstream.add(wheel("lib"))
    for lines, status in [
        ("", 200),
        ('token = "x"', 401),
        ('token = "x"\nanonymous_read = true', 200),
    ]:
        assert (await (await serve(pypi=lines)).simple("lib", "pypi", token=None)).status == status


async def test_a_token_expires(gate):
    token = await gate.token("read:local:*", lifetime=1.5)
    assert [(await gate.simple("", "local", token=token)).status for _ in range(2)] == [200, 200]
    await asyncio.sleep(1.5)
    assert (await gate.simple("", "local", token=token)).status == 401


async def test_the_commands_take_effect_at_once_and_store_no_secret(gate):
    made = await gate.command(
        "token", "create", "ci", "--grant", "read:local:*", "--expires", "90d"
    )
    token = made.out.removesuffix("\n")
    assert [(await gate.simple("", "local", token=token)).status for _ in range(2)] == [200, 200]
    listed = await gate.command("token", "list", "--json")
    assert [t["grants"] for t in json.loads(listed.out) if t["name"] == "ci"] == [["read:local:*"]]

    await gate.command("token", "revoke", "ci")
    assert (await gate.simple("", "local", token=token)).status == 401
    await gate.stop()
    assert not any(gate.admin.encode() in file.read_bytes() for file in gate.data.glob("*.db*"))
