import pytest

from tests.gateway.web.visitor import Visitor, project, signed_in
from tests.support.dists import wheel
from wheelgate.auth.tokens import digest_of
from wheelgate.gateway.web import sessions
from wheelgate.store.db.schema import state, tokens
from wheelgate.store.tables import sessions as stored


async def is_signed_in(visitor):
    return "Sign out" in (await visitor.get("/")).source


async def test_signing_in_leads_back_to_the_page_that_asked(gate):
    await gate.publish(wheel("acme"))
    visitor = Visitor(gate)
    asked = await visitor.get(project("acme", query="?version=1.0"))
    assert asked.status == 401
    assert "Basic" not in asked.headers["WWW-Authenticate"]
    refused = await visitor.submit(asked, "sign-in", token="wg_wrong")
    assert (refused.status, "wg_wrong" in refused.source) == (401, False)
    planted = visitor.cookie

    page = await visitor.submit(refused, "sign-in", token=gate.admin)
    assert (page.status, page.path) == (200, asked.path)
    cookie = visitor.cookie
    assert (cookie["httponly"], cookie["samesite"], cookie["secure"]) == (True, "Lax", "")
    rows = await gate.running.app.store.db.read(lambda db: db.execute(state.select()).all())
    assert cookie.value not in f"{rows} {gate.admin} {digest_of(gate.admin)} {page.source}"
    for value in (planted.value, digest_of(gate.admin), gate.admin):
        cookie.set(cookie.key, value, value)
        assert not await is_signed_in(visitor)


async def test_signing_in_leads_nowhere_else(gate):
    for place in ("//other.example/", "https://other.example/", "-/../../x", "-/a\r\nX: y"):
        visitor = Visitor(gate)
        form = await visitor.get("/-/sign-in")
        assert (await visitor.submit(form, "sign-in", token=gate.admin, next=place)).path == "/"


async def test_a_session_outlives_its_process_and_ends_on_signing_out(gate):
    visitor = await signed_in(gate)
    await gate.restart()
    assert await is_signed_in(visitor)
    copy = visitor.cookie
    await visitor.submit(await visitor.get("/"), "sign-out")
    assert visitor.cookie["max-age"] == "0"
    visitor.cookie = copy
    assert not await is_signed_in(visitor)


async def test_a_session_ends_with_its_token(gate):
    expiring = await signed_in(gate, await gate.token("read:*:*", name="old", lifetime=3600))
    revoked = await signed_in(gate, await gate.token("read:*:*", name="ci"))
    aged = tokens.update().where(tokens.c.name == "old").values(expires_at=1)
    await gate.running.app.store.db.write(lambda db: db.execute(aged).rowcount)
    await gate.request("DELETE", "/-/api/tokens/ci")
    await gate.token("read:*:*", name="ci")
    assert not await is_signed_in(revoked)
    assert not await is_signed_in(expiring)


async def test_sessions_expire_and_do_not_pile_up(gate, monkeypatch):
    monkeypatch.setattr(stored, "MAX_PER_HOLDER", 2)
    visitors = [await signed_in(gate) for _ in range(3)]
    assert [await is_signed_in(each) for each in visitors] == [False, True, True]
    monkeypatch.setattr(sessions, "LIFETIME", -1)
    late = Visitor(gate)
    await late.submit(await late.get("/-/sign-in"), "sign-in", token=gate.admin)
    assert not await is_signed_in(late)


async def test_a_change_needs_the_session_and_its_own_form(gate):
    await gate.publish(wheel("acme"))
    visitor, other = await signed_in(gate), await signed_in(gate)
    page, path = await visitor.get(project("acme")), project("acme") + "/delete"
    assert (await other.submit(page, "delete")).status == 403
    assert (await visitor.submit(page, "delete", csrf="é")).status == 403
    assert (await visitor.request("POST", path, data=b"\xff")).status == 400
    assert (await visitor.post(path)).status == 400
    assert (await Visitor(gate).submit(page, "delete")).status == 401
    assert (await gate.request("POST", path, data={"version": "1.0"})).status == 401
    assert (await visitor.request("POST", path.replace("/-/", "/-/api/"))).status == 401
    assert await gate.versions("acme") == ["1.0"]
    formless = await Visitor(gate).request("POST", "/-/sign-in", data={"token": gate.admin})
    assert formless.status == 403


@pytest.mark.field_case(36)
@pytest.mark.parametrize(
    ("top", "prefix", "forwarded"),
    [
        ('path_prefix = "/gate"', "/gate", {}),
        ("", "", {"X-Forwarded-Prefix": "/gate"}),
        ('public_url = "https://packages.example/gate"', "", {"X-Forwarded-Proto": ""}),
    ],
)
async def test_behind_a_proxy_with_a_prefix(serve, top, prefix, forwarded):
    gate = await serve(top=f'trusted_proxies = ["127.0.0.1"]\n{top}')
    await gate.publish(wheel("acme"))
    headers = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "packages.example"} | forwarded
    visitor = await signed_in(gate, prefix=prefix, **headers)
    assert (visitor.cookie["secure"], visitor.cookie["path"]) == (True, "/gate/")
    snippets = (await visitor.get(f"{prefix}/")).texts(".panel pre")
    assert ["packages.example/gate/" in text for text in snippets] == [True] * 6
    for path in ("/", "/-/search", "/-/activity", "/-/tokens", project("acme")):
        page = await visitor.get(prefix + path)
        page.path = f"/gate{path}"  # As the browser has it.
        for name in ("href", "src", "action"):
            for node in page.tree.css(f"[{name}]"):
                assert page.resolve(node.attributes[name]).startswith("/gate/")
    if prefix:
        assert (await gate.get(prefix)).headers["Location"] == "./gate/"
