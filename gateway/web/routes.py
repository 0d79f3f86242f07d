"""The web interface's routes."""

import re
from functools import partial
from typing import cast

from aiohttp import web

from wheelgate.gateway.http.context import Kind, RequestContext
from wheelgate.gateway.http.permissions import (
    Permission,
    admin,
    anyone,
    browse,
    change,
    filtered,
    own_account,
    read,
)
from wheelgate.gateway.http.routing import At, Handler, Route, redirect
from wheelgate.gateway.web.account import AccountPages
from wheelgate.gateway.web.blocks import BlocksPage
from wheelgate.gateway.web.page_context import PageMiddleware, View
from wheelgate.gateway.web.pages import Pages
from wheelgate.gateway.web.project_page import ProjectPage
from wheelgate.gateway.web.rendering import asset
from wheelgate.gateway.web.sign_in import CALLBACK, SignInPages

PROJECT = "/-/indexes/{index}/projects/{project}"
VERBS = "yank|unyank|delete|undelete|hide|unhide|promote|refresh"


def page_route(
    middleware: PageMiddleware,
    method: str,
    pattern: str,
    permission: Permission,
    view: View,
    kind: Kind = "other",
    needs_session: bool = True,
) -> Route:
    around = partial(middleware, needs_session=needs_session)
    # The middleware hands the view a PageContext.
    return Route(method, pattern, At.ROOT, permission, cast(Handler, view), kind, None, around)


def web_routes(
    middleware: PageMiddleware,
    pages: Pages,
    project: ProjectPage,
    sign_in: SignInPages,
    account: AccountPages,
    blocks: BlocksPage,
    path_prefix: str,
) -> list[Route]:
    page = partial(page_route, middleware)
    prefix = path_prefix.rstrip("/")
    return [
        page("GET", "/", filtered, pages.home),
        page("GET", "/-/search", filtered, pages.search, "listing"),
        page("GET", "/-/activity", filtered, pages.activity),
        page("GET", "/-/operations", filtered, pages.operations),
        page("GET", "/-/indexes/{index}", browse, pages.index, "listing"),
        page("GET", PROJECT, read, project.show, "listing"),
        page("POST", f"{PROJECT}/(?P<verb>{VERBS})", change, project.change),
        page("GET", "/-/sign-in", anyone, sign_in.form),
        page("POST", "/-/sign-in", anyone, sign_in.sign_in, needs_session=False),
        page("GET", "/-/sign-in/sso", anyone, sign_in.begin_sso),
        page("GET", CALLBACK, anyone, sign_in.finish_sso),
        page("POST", "/-/sign-out", anyone, sign_in.sign_out, needs_session=False),
        page("GET", "/-/login", own_account, account.login_form),
        page("POST", "/-/login", own_account, account.approve_login),
        page("GET", "/-/tokens", own_account, account.list_tokens),
        page("POST", "/-/tokens", own_account, account.create_token),
        page("POST", "/-/tokens/{name}/rotate", own_account, account.rotate_token),
        page("POST", "/-/tokens/{name}/revoke", own_account, account.revoke_token),
        page("GET", "/-/people", admin, account.list_people),
        page("POST", "/-/people/{name}/(?P<verb>disable|enable)", admin, account.change_person),
        page("GET", "/-/blocks", admin, blocks.show),
        page("POST", "/-/blocks/(?P<verb>block|unblock|waive|unwaive)", admin, blocks.change),
        Route("GET", "/-/(?!api/)(?:[^/]+/)+", At.ROOT, anyone, _drop_slash),
        Route("GET", "/-/static/{name}", At.ROOT, anyone, asset),
        *([Route("GET", re.escape(prefix), At.ROOT, anyone, _add_slash)] if prefix else []),
    ]


async def _add_slash(context: RequestContext) -> web.StreamResponse:
    return redirect(context, f"./{context.path.rpartition('/')[2]}/")


async def _drop_slash(context: RequestContext) -> web.StreamResponse:
    return redirect(context, f"../{context.path[:-1].rpartition('/')[2]}")
