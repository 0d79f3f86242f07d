"""Warehouse's XML-RPC calls for mirrors. They are answered here and never forwarded."""

import zlib
from collections.abc import Iterator

from aiohttp import web
from sqlalchemy import Connection

from wheelgate.auth.access import Access
from wheelgate.config.indexes import LOCAL_KINDS, IndexSettings, OverlaySettings
from wheelgate.core.errors import StorageError
from wheelgate.core.units import Size
from wheelgate.formats import changelog
from wheelgate.formats.changelog import OriginState
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.bodies import small_body
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.routing import At, Handler, Route
from wheelgate.services.server_key import current_fingerprint
from wheelgate.store.db.database import Database
from wheelgate.store.tables import followed, hosted, journal


class RpcRoutes:
    """The changelog calls."""

    def __init__(self, db: Database, access: Access, idle_timeout: float) -> None:
        self._idle_timeout = idle_timeout
        self._graph = access.graph
        self._db = db
        self._access = access

    def routes(self) -> list[Route]:
        return [
            Route(
                "POST",
                pattern,
                at,
                permissions.read_changelog,
                self.call,
                "listing",
                middleware=_as_fault,
            )
            for pattern, at in (("/pypi/?", At.INDEX), ("/(pypi/?|RPC2)", At.ROOT))
        ]

    async def call(self, context: RequestContext) -> web.StreamResponse:
        from wheelgate.gateway.routes.rpc_library import Method, RpcView  # It loads lxml.

        graph = self._graph
        beneath = graph.tree(context.index) if context.index else list(graph)
        local = [name for name in beneath if graph[name].kind in LOCAL_KINDS]
        # The others have rows only for what was hidden or yanked through them.
        covered = [name for name in beneath if self._access.may_read(context.principal, name)]

        async def last_serial() -> Iterator[bytes]:
            return changelog.serial_xml(await self._db.read(journal.head))

        async def since_serial(serial: int) -> Iterator[bytes]:
            return changelog.page_xml(await self._db.read(journal.page, covered, serial))

        async def packages() -> Iterator[bytes]:
            _, catalogs = await self._db.read(hosted.catalogs, local)
            return changelog.serials_xml(
                dict(e for each in catalogs.values() for e in each).items()
            )

        methods = {
            "changelog_last_serial": Method(0, last_serial),
            "changelog_since_serial": Method(1, since_serial),
            "list_packages_with_serial": Method(0, packages),
        }
        limit = Size(changelog.MAX_CALL_BYTES)
        body = await small_body(context.request, limit, self._idle_timeout)
        headers = {}
        # A follower of the root reads the default index's pages.
        followed_index = context.index or graph.default

        async def note_state() -> None:
            # Before the call, so that the head is never past what the answer covers.
            headers[changelog.ORIGIN_HEADER] = str(await self._db.read(self._state, context.index))
            if followed_index and await self._has_cached_files(followed_index):
                headers[changelog.CACHED_HEADER] = "1"

        response = await RpcView(context.request, body, methods, note_state).post()
        response.headers.update(headers)
        return response

    async def _has_cached_files(self, index: str) -> bool:
        """A copy of a cache counts, so that its public names stay public in a copy of it."""
        for name in self._graph.layers_of_kind(index, "follower"):
            if (await self._db.read(followed.progress, name)).copies_stored:
                return True
        return bool(self._graph.layers_of_kind(index, "cached"))

    def _state(self, connection: Connection, index: str) -> OriginState:
        """New layers or rules change pages with no journal row, so they change the identity."""
        beneath = [self._graph[name] for name in self._graph.tree(index)] if index else []
        shape = repr([(*_overlay_rules(each), each.policy) for each in beneath]).encode()
        identity = f"{journal.identity(connection)}-{zlib.crc32(shape):x}"
        is_follower = beneath and beneath[0].kind == "follower"
        key = (
            followed.progress(connection, index).key
            if is_follower
            else current_fingerprint(connection)
        )
        return OriginState(identity, journal.head(connection), index, key)


def _overlay_rules(index: IndexSettings) -> tuple[tuple[str, ...], ...]:
    return (
        (index.layers, index.merge, index.reserved)
        if isinstance(index, OverlaySettings)
        else ((), ())
    )


async def _as_fault(context: RequestContext, handle: Handler) -> web.StreamResponse:
    """Mirrors expect a fault, not a status, when their token cannot be checked."""
    try:
        return await handle(context)
    except StorageError:
        body = b"".join(
            changelog.fault_xml(
                changelog.Fault(changelog.STORAGE_FAILURE, "server error; try again later")
            )
        )
        return web.Response(
            body=body, content_type="text/xml", headers={"Cache-Control": "no-store"}
        )
