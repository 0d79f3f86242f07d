"""The web interface's routes."""

import re

from aiohttp import web

from gateway.access import Authenticator
from gateway.http.api import ApiRoutes
from gateway.http.forwarding import Forwarding
from gateway.http.routing import At, Call, Kind, Route, redirect
from gateway.releases import Releases
from gateway.usage import Usage
from gateway.web.account import AccountPages
from gateway.web.pages import Pages
from gateway.web.project_page import ProjectPage
from gateway.web.rendering import asset
from gateway.web.reports import Reports
from gateway.web.sessions import Sessions
from gateway.web.visits import View, Visits
from gateway.wiring import Gateway

PROJECT = "/-/indexes/{index}/projects/{project}"
VERBS = "yank|unyank|delete|undelete|hide|unhide|promote|refresh"


def web_routes(
    gateway: Gateway, tokens: Authenticator, forwarding: Forwarding, usage: Usage
) -> list[Route]:
    """The pages and the management API."""
    releases, reports = Releases(gateway), Reports(gateway, usage)
    sessions = Sessions(gateway.store.db, tokens, forwarding)
    visits = Visits(sessions, reports, gateway.settings.idle_timeout)
    pages, account = Pages(gateway, forwarding, reports), AccountPages(gateway, sessions, visits)
    project = ProjectPage(gateway, forwarding, releases)

    def page(
        method: str, pattern: str, view: View, kind: Kind = "other", needs_session: bool = True
    ) -> Route:
        return Route(method, pattern, At.ROOT, visits.handler(view, needs_session), kind)

    prefix = gateway.settings.path_prefix.rstrip("/")
    return [
        page("GET", "/", pages.home),
        page("GET", "/-/search", pages.search, "listing"),
        page("GET", "/-/activity", pages.activity),
        page("GET", "/-/operations", pages.operations),
        page("GET", "/-/indexes/{index}", pages.index, "listing"),
        page("GET", PROJECT, project.show, "listing"),
        page("POST", f"{PROJECT}/(?P<verb>{VERBS})", project.change),
        page("GET", "/-/sign-in", account.sign_in_form),
        page("POST", "/-/sign-in", account.sign_in, needs_session=False),
        page("POST", "/-/sign-out", account.sign_out, needs_session=False),
        page("GET", "/-/tokens", account.list_tokens),
        page("POST", "/-/tokens", account.create_token),
        page("POST", "/-/tokens/{name}/revoke", account.revoke_token),
        Route("GET", "/-/static/{name}", At.ROOT, asset),
        *([Route("GET", re.escape(prefix), At.ROOT, _add_slash)] if prefix else []),
        *ApiRoutes(gateway, releases, reports).routes(),
    ]


async def _add_slash(call: Call) -> web.StreamResponse:
    return redirect(call, f"./{call.path.rpartition('/')[2]}/")
