"""From a request to its handler and the index that it is about."""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Flag, auto
from typing import Literal, NamedTuple
from urllib.parse import unquote

from aiohttp import web

from wheelgate.auth.principals import Principal
from wheelgate.config.settings import Settings
from wheelgate.core.errors import Invalid, NotAllowed, NotFound
from wheelgate.core.names import NormalizedName, normalise
from wheelgate.gateway.http.forwarding import without_port

RPC_PATHS = ("/pypi", "/pypi/", "/RPC2")
Kind = Literal["listing", "files", "uploads", "other"]


class At(Flag):
    ROOT = auto()
    """The path as it stands."""
    INDEX = auto()
    """After `/<index>`."""
    MOUNT = auto()
    """As it stands, for the default index or the host name's."""


@dataclass(slots=True)
class RequestContext:
    request: web.BaseRequest
    principal: Principal
    path: str
    """Undecoded, without the path prefix and the query."""
    params: dict[str, str]
    index: str
    """Empty on a root route, unless the host name mounts an index."""

    @property
    def to_root(self) -> str:
        """Relative links survive whatever prefix and scheme a proxy puts in front."""
        return "../" * (self.path.count("/") - 1) or "./"

    @property
    def project(self) -> NormalizedName:
        try:
            return normalise(self.params["project"])
        except Invalid as error:
            raise NotFound(str(error)) from error


Handler = Callable[[RequestContext], Awaitable[web.StreamResponse]]


class Route(NamedTuple):
    method: str
    pattern: str
    """`{name}` matches one segment; the rest is a regular expression."""
    at: At
    handler: Handler
    kind: Kind = "other"
    """Its label in the metrics, and its rate limit."""
    only_forms: bool = False
    """Takes multipart requests, and leaves others to a later route with the same path."""


class Match(NamedTuple):
    route: Route
    index_name: str
    params: dict[str, str]


class Router:
    def __init__(self, settings: Settings, routes: Iterable[Route]) -> None:
        self.routes = list(routes)
        self._default = settings.default_index
        self._exposed = {name for name, index in settings.index.items() if index.exposed}
        self._pypi_takes_uploads = "pypi" in self._exposed and bool(
            settings.graph.upload_target("pypi")
        )
        self._hosts = {
            host.lower(): name for name, index in settings.index.items() for host in index.hostnames
        }
        self._tables = {
            at: [
                (re.compile(re.sub(r"\{([a-z]+)\}", r"(?P<\1>[^/]+?)", route.pattern)), route)
                for route in self.routes
                if at in route.at
            ]
            for at in At
        }

    def resolve(self, method: str, host: str, path: str, is_form: bool) -> Match:
        method = "GET" if method == "HEAD" else method
        allowed = set()
        is_root_call = method == "POST" and path in RPC_PATHS
        is_root_call &= not (is_form and self._pypi_takes_uploads)
        for at, index, rest in self._readings(host, path, is_root_call):
            for pattern, route in self._tables[at]:
                if (is_form or not route.only_forms) and (found := pattern.fullmatch(rest)):
                    if route.method == method:
                        params = {k: unquote(v) for k, v in found.groupdict().items() if v}
                        return Match(route, index, params)
                    allowed.add(route.method)
        hint = "; uploads go to /<index>/" if is_form else ""
        if allowed:
            raise NotAllowed(f"This URL takes {' and '.join(sorted(allowed))}{hint}", allowed)
        raise NotFound(f"There is nothing at this URL{hint}")

    def _readings(self, host: str, path: str, is_root_call: bool) -> Iterator[tuple[At, str, str]]:
        mounted = self._hosts.get(without_port(host), "") if self._hosts else ""
        if mounted:
            yield At.MOUNT, mounted, path
        first = path[1:].partition("/")[0]
        if first in self._exposed and not is_root_call:
            yield At.INDEX, first, path[1 + len(first) :]
        if not mounted and self._default:
            yield At.MOUNT, self._default, path
        yield At.ROOT, mounted, path


def redirect(context: RequestContext, location: str) -> web.Response:
    query = context.request.rel_url.raw_query_string
    return web.Response(status=301, headers={"Location": location + (f"?{query}" if query else "")})


def exposed_index(settings: Settings, context: RequestContext) -> str:
    """The index that the route's pattern names."""
    index = context.params["index"]
    if index not in settings.index or not settings.index[index].exposed:
        raise NotFound("There is no such index")
    return index
