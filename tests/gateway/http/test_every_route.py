"""Every route, with no token, one that lacks the grant, and an admin's."""

import bz2
import time
import xmlrpc.client

import pytest

from tests.support.dists import wheel
from wheelgate.core.errors import Unauthenticated
from wheelgate.core.times import iso
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.context import RequestContext

ACME, LIB = wheel("classified"), wheel("lib")
GUARDED, OPEN = (401, 403, 200), (200, 200, 200)
NEEDS_A_BROWSER_SESSION, NEEDS_ITS_FORM = (401, 401, 401), (403, 403, 403)
NOT_SET_UP = (404, 404, 404)
API, PAGE = "/-/api/indexes/local/projects/classified", "/-/indexes/main/projects/classified"
STORED = "/main/simple/-/stored"
FORM = {"data": b"", "headers": {"Content-Type": "multipart/form-data; boundary=x"}}
CALL = {"data": xmlrpc.client.dumps((), "list_packages_with_serial")}


def table(upstream):
    day = iso(time.time())[:10]
    guarded = [
        *(
            "/main/simple/",
            "/simple/classified/",
            "/main/pypi/classified/json",
            "/local/last-modified",
        ),
        *("/local/serversig/classified", ACME.path("main"), upstream.path(LIB), PAGE, "/-/tokens"),
        *(
            "/-/indexes/local",
            "/-/api/tokens",
            "/-/api/users",
            "/-/people",
            "/-/blocks",
            "/-/settings",
            "/-/who",
            "/-/report",
            "/-/api/who?project=lib",
            "/-/api/report",
            "/-/api/exposures",
            "/-/api/events",
            "/-/api/blocks",
            "/-/api/settings",
            "/-/api/settings/history",
            "/-/api/indexes/local",
            "/-/api/waivers",
            "/-/login",
            f"{API}/explain",
        ),
        *("/old/", "/old/+simple/", "/old/+simple/classified/", "/old/classified/"),
        f"/old/+f/1/{ACME.filename}",
        *("/main/for/3.12-linux/simple/", "/at/2026-10-01/simple/classified/"),
        f"/packages/main/classified/?file={ACME.filename}",
        *(STORED, f"{STORED}/classified", f"{STORED}/classified/-/{ACME.filename}"),
    ]
    public = [
        *(
            "/",
            "/-/search?q=class",
            "/-/activity",
            "/-/activity.csv",
            "/-/operations",
            "/-/sign-in",
            "/-/static/site.css",
        ),
        *("/-/api/search?q=class", "/-/api/activity", "/-/api/status", "/-/api/openapi.json"),
        *(
            "/-/health",
            "/-/ready",
            "/-/metrics",
            "/serverkey",
            "/mirrors",
            "/local-stats",
            "/stats",
        ),
        *(f"/local-stats/days/{day}.bz2", f"/stats/days/{day}.bz2"),
    ]
    return [
        *(("GET", path, {}, GUARDED) for path in guarded),
        *(("GET", path, {}, OPEN) for path in public),
        *(("POST", path, CALL, GUARDED) for path in ("/RPC2", "/main/pypi")),
        *(("POST", path, {"data": b""}, (401, 403, 400)) for path in ("/local/", "/legacy/")),
        *(
            ("POST", f"{API}/{verb}", {}, GUARDED)
            for verb in (
                "yank",
                "unyank",
                "hide",
                "unhide",
                "delete",
                "undelete",
                "restore",
                "refresh",
            )
        ),
        ("POST", "/RPC2", FORM, (401, 403, 400)),
        ("POST", f"{API}/promote", {"json": {"to": "other", "version": "1.0"}}, GUARDED),
        ("POST", f"{API}/release-name", {}, (401, 403, 409)),
        ("POST", "/-/api/tokens", {"json": {"name": "made", "grants": ["admin"]}}, (401, 403, 201)),
        ("POST", "/-/api/tokens/made/rotate", {}, GUARDED),
        ("DELETE", "/-/api/tokens/made", {}, GUARDED),
        *(
            ("POST", f"/-/api/{verb}", {}, (401, 403, 400))
            for verb in ("block", "unblock", "waive", "unwaive", "purge", "exposures/dismiss")
        ),
        *(
            ("POST", f"/-/api/settings/{verb}", {}, (401, 403, 400))
            for verb in ("apply", "rollback")
        ),
        ("PUT", "/-/api/indexes/other", {}, (401, 403, 400)),
        ("DELETE", "/-/api/indexes/other", {}, (401, 403, 409)),
        ("GET", "/-/search/", {}, (301, 301, 301)),
        *(
            ("POST", f"/main/osv/v1/{path}", {}, (401, 403, 503))
            for path in ("query", "querybatch")
        ),
        ("GET", "/main/osv/v1/vulns/X", {}, (401, 403, 503)),
        ("GET", f"{ACME.path('main')}/provenance", {}, (401, 403, 404)),
        ("GET", "/-/api/account", {}, (401, 200, 200)),
        ("POST", "/-/api/commands", {"json": {"arguments": ["misses"]}}, (401, 200, 200)),
        *(
            ("POST", f"/-/api/users/x/{verb}", {}, (401, 403, 404))
            for verb in ("disable", "enable")
        ),
        *(
            ("GET", path, {}, NOT_SET_UP)
            for path in ("/-/sign-in/sso", "/-/sign-in/sso/callback", "/_/oidc/audience")
        ),
        *(
            ("POST", path, {}, NOT_SET_UP)
            for path in ("/-/api/login", "/_/oidc/mint-token", "/_/oidc/burn-token")
        ),
        *(
            ("POST", path, {}, NEEDS_A_BROWSER_SESSION)
            for path in (
                f"{PAGE}/yank",
                "/-/tokens",
                "/-/tokens/a/revoke",
                "/-/tokens/a/rotate",
                "/-/login",
                "/-/people/a/disable",
                "/-/blocks/block",
                "/-/purge",
                "/-/settings/teams",
                "/-/exposures/dismiss",
            )
        ),
        ("GET", f"{STORED}/classified/-/{ACME.filename}/provenance", {}, (401, 403, 404)),
        ("POST", "/-/sign-in", {}, NEEDS_ITS_FORM),
        ("POST", "/-/sign-out", {}, (303, 303, 303)),
    ]


async def test_every_route_has_a_row_and_answers_as_it_says(serve, upstream):
    gate = await serve(more="[index.other]\nhosted = true", main='aliases = ["/old/"]')
    upstream.add(LIB)
    await gate.publish(ACME)
    await gate.get(ACME.path("main"))
    wrong, router, reached = await gate.token("write:other:*"), gate.running.site.router, set()
    for method, path, options, expected in table(upstream):
        reached.add(router.resolve(method, "", path.partition("?")[0], options is FORM).route)
        replies = [
            await gate.request(method, path, token=t, **options) for t in (None, wrong, gate.admin)
        ]
        assert (path, tuple(reply.status for reply in replies)) == (path, expected)
        if expected == OPEN:
            assert not any(b"classified" in body_of(path, reply) for reply in replies[:2])
    assert [route.pattern for route in router.routes if route not in reached] == []


def body_of(path, reply):
    return bz2.decompress(reply.body) if path.endswith(".bz2") else reply.body


async def test_another_site_cannot_use_a_browser_s_credentials(gate):
    await gate.publish(ACME)
    refused = await gate.request("POST", f"{API}/delete", headers={"Sec-Fetch-Site": "cross-site"})
    assert (refused.status, await gate.versions("classified")) == (403, ["1.0"])


async def test_a_route_s_own_permission_refuses_whoever_its_row_says_is_refused(serve, upstream):
    """So no handler is all that stands between a stranger and a private index."""
    gate = await serve(more="[index.other]\nhosted = true", main='aliases = ["/old/"]')
    router, access = gate.running.site.router, gate.running.app.access
    for method, path, options, expected in table(upstream):
        route, index, params = router.resolve(method, "", path.partition("?")[0], options is FORM)
        context = RequestContext(None, path, params=params, index=index)
        if expected[0] == 401:
            with pytest.raises(Unauthenticated):
                route.permission(access, context)
        else:
            assert route.permission in (permissions.anyone, permissions.filtered), path
