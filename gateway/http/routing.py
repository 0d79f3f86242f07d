"""From a request to its handler and the index that it is about."""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from enum import Flag, auto
from typing import NamedTuple
from urllib.parse import unquote

from aiohttp import web
from msgspec import Struct

from wheelgate.config.graph import IndexGraph
from wheelgate.core.errors import NotAllowed, NotFound
from wheelgate.gateway.http.context import Kind, RequestContext
from wheelgate.gateway.http.permissions import Permission

RPC_PATHS = ("/pypi", "/pypi/", "/RPC2")


class At(Flag):
    """Where a route's pattern is matched."""

    ROOT = auto()
    """The path as it stands."""
    INDEX = auto()
    """After `/<index>`."""
    MOUNT = auto()
    """As it stands, for the default index or the host name's."""
    ALIAS = auto()
    """After one of an index's `aliases`, under which its own paths are served too."""
    NAMED_ALIAS = auto()
    """The same, but not after the alias "/"."""


Handler = Callable[[RequestContext], Awaitable[web.StreamResponse]]
Middleware = Callable[[RequestContext, Handler], Awaitable[web.StreamResponse]]


class Operation(NamedTuple):
    """A route's description in the management API's OpenAPI document."""

    name: str
    summary: str
    response: type
    body: type[Struct] | None = None
    query: tuple[str, ...] = ()
    status: int = 200


class Route(NamedTuple):
    """A path, who may ask for it, and what answers."""

    method: str
    pattern: str
    """`{name}` matches one segment; the rest is a regular expression."""
    at: At
    permission: Permission
    """Checked before the handler runs."""
    handler: Handler
    kind: Kind = "other"
    operation: Operation | None = None
    middleware: Middleware | None = None
    """Runs around the permission check and the handler."""
    only_forms: bool = False
    """Takes multipart requests, and leaves others to a later route with the same path."""


class Match(NamedTuple):
    """The route that a request is for."""

    route: Route
    index_name: str
    params: dict[str, str]


class Router:
    """The table of routes."""

    def __init__(
        self, graph: IndexGraph, routes: Iterable[Route], last: Callable[[], list[Route]] = list
    ) -> None:
        """`last` gives more routes at the root. It is called when a request first matches none."""
        self._default = graph.default
        self._exposed = set(graph.exposed)
        self._pypi_takes_uploads = "pypi" in self._exposed and bool(graph.upload_target("pypi"))
        aliases = {alias.rstrip("/"): name for name in graph for alias in graph[name].aliases}
        self._root_alias = aliases.pop("", None)
        self._aliases = sorted(aliases.items(), reverse=True)  # One before any that begins it.
        self._routes: list[Route] = []
        self._tables: dict[At, list[tuple[re.Pattern[str], Route]]] = {at: [] for at in At}
        self._last: Callable[[], list[Route]] | None = last
        self._add(routes)

    @property
    def routes(self) -> list[Route]:
        self._add_last()
        return self._routes

    def _add(self, routes: Iterable[Route]) -> None:
        for route in routes:
            self._routes.append(route)
            pattern = re.compile(re.sub(r"\{([a-z]+)\}", r"(?P<\1>[^/]+?)", route.pattern))
            for at in route.at:
                self._tables[at].append((pattern, route))

    def _add_last(self) -> None:
        if self._last:
            self._add(self._last())
            self._last = None

    def resolve(self, method: str, mounted: str, path: str, is_form: bool) -> Match:
        method = "GET" if method == "HEAD" else method
        allowed = set()
        is_root_call = method == "POST" and path in RPC_PATHS
        is_root_call &= not (is_form and self._pypi_takes_uploads)
        for at, index, rest in self._readings(mounted, path, is_root_call):
            for pattern, route in self._tables[at]:
                if (is_form or not route.only_forms) and (found := pattern.fullmatch(rest)):
                    if route.method == method:
                        params = {k: unquote(v) for k, v in found.groupdict().items() if v}
                        return Match(route, params.get("index", index), params)
                    allowed.add(route.method)
        if self._last:
            self._add_last()
            return self.resolve(method, mounted, path, is_form)
        hint = "; uploads go to /<index>/" if is_form else ""
        if allowed:
            raise NotAllowed(f"This URL takes {' and '.join(sorted(allowed))}{hint}", allowed)
        raise NotFound(f"There is nothing at this URL{hint}")

    def _readings(
        self, mounted: str, path: str, is_root_call: bool
    ) -> Iterator[tuple[At, str, str]]:
        for alias, index in self._aliases:
            if path.startswith(alias) and path[len(alias) : len(alias) + 1] in ("", "/"):
                for at in (At.INDEX, At.ALIAS, At.NAMED_ALIAS):
                    yield at, index, path[len(alias) :]
                break
        if mounted:
            yield At.MOUNT, mounted, path
        first = path[1:].partition("/")[0]
        if first in self._exposed and not is_root_call:
            yield At.INDEX, first, path[1 + len(first) :]
        if not mounted and self._default:
            yield At.MOUNT, self._default, path
        yield At.ROOT, mounted, path
        if self._root_alias and not mounted:
            yield At.INDEX, self._root_alias, path
            yield At.ALIAS, self._root_alias, path


def redirect(context: RequestContext, location: str) -> web.Response:
    query = context.request.rel_url.raw_query_string
    return web.Response(status=301, headers={"Location": location + (f"?{query}" if query else "")})
