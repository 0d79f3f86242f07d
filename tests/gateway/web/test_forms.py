"""Forms as people really send them."""

import asyncio

from tests.gateway.web.visitor import Visitor, project, signed_in
from tests.support.dists import wheel


async def twice(visitor, other_node, page, ending, **fields):
    second = Visitor(other_node)
    second.cookie = visitor.cookie
    return await asyncio.gather(*(v.submit(page, ending, **fields) for v in (visitor, second)))


async def test_a_double_click_acts_once_and_both_answers_say_so(nodes):
    first, second = await nodes()
    await first.publish(wheel("acme"))
    visitor = await signed_in(first)
    form = {"name": "ci", "grants": "read:main:*", "expires": "Never"}
    made = await twice(visitor, second, await visitor.get("/-/tokens"), "/tokens", **form)
    (secret,) = {page.texts(".copyable pre")[0] for page in made}
    assert await second.is_ok("/main/simple/", token=secret)
    assert (await visitor.submit(made[0], "/tokens", **form)).status == 409

    listed = (await first.get("/-/api/tokens")).json()["tokens"]
    token_id = next(token["id"] for token in listed if token["name"] == "ci")
    revoked = await twice(visitor, second, made[0], f"/{token_id}/revoke")
    deleted = await twice(visitor, second, await visitor.get(project("acme")), "/delete")
    assert [page.status for page in (*revoked, *deleted)] == [200] * 4
    assert deleted[0].texts(".notice.good") == deleted[1].texts(".notice.good") != []


async def test_expired_tokens_and_the_last_admin_token_are_marked(gate):
    await gate.token("admin", name="old", lifetime=0.001)
    page = await (await signed_in(gate)).get("/-/tokens")
    marks = [("expired" in row, "last shared admin" in row) for row in page.texts("tbody tr")]
    assert marks == [(False, True), (True, False)]
    await gate.token("admin", name="spare")
    assert not (await gate.command("token", "revoke", "spare")).err
    assert "last shared admin" in (await gate.command("token", "revoke", "gate0-1")).err


async def test_an_older_tab_signs_out(gate):
    older = await (await signed_in(gate)).get("/")
    visitor = await signed_in(gate)
    assert (await visitor.submit(older, "sign-out")).status == 403
    visitor.headers["Sec-Fetch-Site"] = "same-origin"
    for _ in range(2):
        page = await visitor.submit(older, "sign-out")
        assert (page.status, "Sign out" in page.source) == (200, False)
