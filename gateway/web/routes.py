"""The web interface's routes."""

import re

from aiohttp import web

from wheelgate.auth.authenticator import Authenticator
from wheelgate.gateway.api.routes import ApiRoutes
from wheelgate.gateway.app import App
from wheelgate.gateway.http.forwarding import Forwarding
from wheelgate.gateway.http.reports import Reports
from wheelgate.gateway.http.routing import At, Kind, RequestContext, Route, redirect
from wheelgate.gateway.web.account import AccountPages
from wheelgate.gateway.web.page_context import PageMiddleware, View
from wheelgate.gateway.web.pages import Pages
from wheelgate.gateway.web.project_page import ProjectPage
from wheelgate.gateway.web.rendering import asset
from wheelgate.gateway.web.sessions import Sessions
from wheelgate.services.usage import Usage

PROJECT = "/-/indexes/{index}/projects/{project}"
VERBS = "yank|unyank|delete|undelete|hide|unhide|promote|refresh"


def web_routes(
    app: App, tokens: Authenticator, forwarding: Forwarding, usage: Usage
) -> list[Route]:
    """The pages and the management API."""
    releases = app.releases
    reports = Reports(app.store.db, app.indexes, app.access, usage, app.settings.max_cache_size)
    sessions = Sessions(app.store.db, tokens, forwarding)
    visits = PageMiddleware(sessions, reports, app.settings.idle_timeout)
    pages, account = Pages(app, forwarding, reports), AccountPages(app, sessions, visits)
    project = ProjectPage(app, forwarding, releases)

    def page(
        method: str, pattern: str, view: View, kind: Kind = "other", needs_session: bool = True
    ) -> Route:
        return Route(method, pattern, At.ROOT, visits.handler(view, needs_session), kind)

    prefix = app.settings.path_prefix.rstrip("/")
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
        *ApiRoutes(app, releases, reports).routes(),
    ]


async def _add_slash(context: RequestContext) -> web.StreamResponse:
    return redirect(context, f"./{context.path.rpartition('/')[2]}/")
