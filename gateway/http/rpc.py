"""Warehouse's XML-RPC calls for mirrors. They are answered here and never forwarded."""

import zlib
from collections.abc import Iterator

from aiohttp import web
from sqlalchemy import Connection

from config.settings import LOCAL_KINDS, Settings
from config.units import Size
from gateway.access import Access
from gateway.http.forms import small_body
from gateway.http.routing import At, Call, Route
from gateway.server_key import current_fingerprint
from protocol import changelog
from protocol.changelog import OriginState
from protocol.errors import StorageError
from store import followed, hosted, journal
from store.database import Database


class RpcRoutes:
    def __init__(self, settings: Settings, db: Database, access: Access) -> None:
        self._settings = settings
        self._db = db
        self._access = access

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/pypi/?", At.INDEX, self.call, "listing"),
            Route("POST", "/(pypi/?|RPC2)", At.ROOT, self.call, "listing"),
        ]

    async def call(self, call: Call) -> web.StreamResponse:
        from gateway.http.rpc_library import Method, RpcView

        indexes = self._settings.index
        beneath = self._settings.tree(call.index) if call.index else list(indexes)
        local = [name for name in beneath if indexes[name].kind in LOCAL_KINDS]
        unverified = None
        try:
            for name in local:
                self._access.require_read(call.caller, name)
        except StorageError as error:  # Mirrors expect that as a fault, not as a status.
            unverified = error
        # The others have rows only for what was hidden or yanked through them.
        covered = [name for name in beneath if self._access.may_read(call.caller, name)]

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
        body = await small_body(call.request, limit, self._settings.idle_timeout)
        headers = {}
        # A follower of the root reads the default index's pages.
        followed_index = call.index or self._settings.default_index
        if followed_index in indexes and self._settings.layers_of_kind(followed_index, "cached"):
            headers[changelog.CACHED_HEADER] = "1"

        async def note_state() -> None:
            if unverified:
                raise unverified
            # Before the call, so that the head is never past what the answer covers.
            headers[changelog.ORIGIN_HEADER] = str(await self._db.read(self._state, call.index))

        response = await RpcView(call.request, body, methods, note_state).post()
        response.headers.update(headers)
        return response

    def _state(self, connection: Connection, index: str) -> OriginState:
        """New layers or rules change pages with no journal row, so they change the identity."""
        beneath = (
            [self._settings.index[name] for name in self._settings.tree(index)] if index else []
        )
        shape = repr([(each.layers, each.merge, each.policy) for each in beneath]).encode()
        identity = f"{journal.identity(connection)}-{zlib.crc32(shape):x}"
        is_follower = beneath and beneath[0].kind == "follower"
        key = (
            followed.progress(connection, index).key
            if is_follower
            else current_fingerprint(connection)
        )
        return OriginState(identity, journal.head(connection), index, key)
