"""The wiring of the web pages and the management API."""

from functools import partial

from aiohttp import web

from wheelgate.gateway.api.accounts import AccountRoutes
from wheelgate.gateway.api.base import api_route, json_response
from wheelgate.gateway.api.blocks import BlockRoutes
from wheelgate.gateway.api.commands import command_route
from wheelgate.gateway.api.history import HistoryQueries, HistoryRoutes
from wheelgate.gateway.api.openapi import openapi_route
from wheelgate.gateway.api.routes import ApiRoutes
from wheelgate.gateway.api.settings import SettingsRoutes
from wheelgate.gateway.app import App
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.forwarding import Forwarding
from wheelgate.gateway.http.permissions import admin, filtered
from wheelgate.gateway.http.rate_limits import RateLimiter
from wheelgate.gateway.http.reports import Reports, number_in, text_in
from wheelgate.gateway.http.routing import Operation, Route
from wheelgate.gateway.web.account import AccountPages
from wheelgate.gateway.web.activity_export import export
from wheelgate.gateway.web.blocks import BlocksPage
from wheelgate.gateway.web.history import HistoryPages
from wheelgate.gateway.web.page_context import PageMiddleware
from wheelgate.gateway.web.pages import Pages
from wheelgate.gateway.web.project_page import ProjectPage
from wheelgate.gateway.web.routes import page_route, web_routes
from wheelgate.gateway.web.sessions import Sessions
from wheelgate.gateway.web.sign_in import SignInPages
from wheelgate.gateway.web.teams import TeamsPage
from wheelgate.services.events import Events, read_after
from wheelgate.services.history.records import DownloadHistory
from wheelgate.services.usage import Usage
from wheelgate.store.db.database import Database


def management_routes(
    app: App, usage: Usage, forwarding: Forwarding, sessions: Sessions, limiter: RateLimiter
) -> list[Route]:
    settings, db, indexes, access = app.settings, app.store.db, app.indexes, app.access
    reports = Reports(db, indexes, access, usage, settings.max_cache_size)
    middleware = PageMiddleware(db, sessions, reports, settings)
    pages = web_routes(
        middleware,
        Pages(db, indexes, access, forwarding, reports),
        ProjectPage(db, indexes, access, forwarding, app.explainer, app.releases),
        SignInPages(app.providers, app.people, sessions, middleware, forwarding, limiter),
        AccountPages(app.tokens, app.people, app.logins, list(settings.role)),
        BlocksPage(app.blocks),
        settings.path_prefix,
    )
    routes = [
        *pages,
        *ApiRoutes(app.releases, app.explainer, reports, settings.idle_timeout).routes(),
        *AccountRoutes(app.tokens, app.people, app.logins, settings).routes(),
        *BlockRoutes(app.blocks, settings.idle_timeout).routes(),
        command_route(app),
        *SettingsRoutes(app.applied, settings.idle_timeout).routes(),
        *_team_routes(app, middleware),
        *_event_routes(db, middleware),
        *_history_routes(app, usage, middleware),
    ]
    return [*routes, openapi_route([route for route in routes if route.operation])]


def _team_routes(app: App, middleware: PageMiddleware) -> list[Route]:
    teams = TeamsPage(app.applied, app.settings)
    return [
        page_route(middleware, "GET", "/-/settings", admin, teams.show),
        page_route(middleware, "POST", "/-/settings/teams", admin, teams.add),
    ]


def _event_routes(db: Database, middleware: PageMiddleware) -> list[Route]:
    async def events(context: RequestContext) -> web.StreamResponse:
        after = 0 if text_in(context, "after") == "0" else number_in(context, "after") or 0
        return json_response(await read_after(db, context.principal, after))

    operation = Operation("events", "What happened, oldest first", Events, query=("after",))
    return [
        api_route("GET", "/-/api/events", admin, events, operation),
        page_route(middleware, "GET", "/-/activity[.]csv", filtered, partial(export, db)),
    ]


def _history_routes(app: App, usage: Usage, middleware: PageMiddleware) -> list[Route]:
    page = partial(page_route, middleware)
    history = DownloadHistory(app.store.db, app.settings.download_history)
    queries = HistoryQueries(app.store, app.indexes, history, usage)
    pages = HistoryPages(app.store, queries)
    return [
        *HistoryRoutes(app.store, queries, app.settings.idle_timeout).routes(),
        page("GET", "/-/who", admin, pages.who),
        page("GET", "/-/report", admin, pages.report),
        page("POST", "/-/purge", admin, pages.purge),
        page("POST", "/-/exposures/dismiss", admin, pages.dismiss),
    ]
