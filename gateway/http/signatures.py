"""PEP 381's `last-modified`, `serverkey` and `serversig`."""

import time
from functools import partial

import msgspec
from aiohttp import hdrs, web

from config.settings import Settings
from gateway.access import Access
from gateway.http.answers import Answer, Subject, page_answer
from gateway.http.routing import At, Call, Route
from gateway.http.sending import send
from gateway.http.simple import files_folder
from gateway.http.warm import Warm
from gateway.indexes import Indexes
from gateway.server_key import ServerKeys
from protocol.cpu import compute
from protocol.errors import NotFound, Unavailable
from protocol.freshness import Lease
from protocol.model import Query
from protocol.names import Name
from protocol.pep381 import fingerprint
from protocol.simple_render import page_html
from protocol.times import iso
from store import followed
from store.database import Database
from store.followed import Signatures

_UNCACHED = {"Cache-Control": "private, no-cache"}


class SignatureRoutes:
    def __init__(
        self, settings: Settings, db: Database, indexes: Indexes, access: Access, warm: Warm
    ) -> None:
        self._settings = settings
        self._db = db
        self._indexes = indexes
        self._access = access
        self._warm = warm
        self._keys = ServerKeys(db)

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/last-modified", At.INDEX | At.MOUNT, self.last_modified, "listing"),
            Route("GET", "/serversig/{project}/?", At.INDEX | At.MOUNT, self.signature, "listing"),
            Route("GET", "/serverkey", At.ROOT, self.server_key),
        ]

    async def last_modified(self, call: Call) -> web.StreamResponse:
        self._access.require_read(call.caller, call.index)
        moment = time.time()
        for name in self._settings.layers_of_kind(call.index, "follower"):
            synced_at = (await self._db.read(followed.progress, name)).synced_at
            if synced_at is None:
                raise Unavailable(f"{name} has not finished a sync yet")
            moment = min(moment, synced_at)
        return web.Response(text=f"{iso(moment)[:19]}Z\n", headers=_UNCACHED)

    async def server_key(self, call: Call) -> web.StreamResponse:
        key, _ = await self._keys.current()
        return web.Response(body=key.public_pem, content_type="text/plain", headers=_UNCACHED)

    async def signature(self, call: Call) -> web.StreamResponse:
        """Of the page as it is at this mount. A follower asks for JSON, which has both mounts'."""
        index, project = call.index, call.project
        self._access.require_read(call.caller, index, project)
        as_json = call.request.headers.get(hdrs.ACCEPT) == "application/json"
        at_root = call.path.rstrip("/").count("/") == 2

        async def build() -> Answer:
            signed, lease = await self._sign(index, project)
            body = signed.at_root if at_root else signed.under_index
            kind = "application/json" if as_json else "application/octet-stream"
            subject = Subject("listing", index, project, self._access.is_guarded(index))
            pieces = [msgspec.json.encode(signed) if as_json else body]
            return page_answer(subject, lease, kind, None, pieces, gzip=False)

        key = ("signature", index, project, as_json, at_root)
        return await send(call.request, await self._warm.answer(call, key, build))

    async def _sign(self, index: str, project: Name) -> tuple[Signatures, Lease]:
        page, found = await self._indexes.page(index, Query(project))
        if self._settings.index[index].kind == "follower":
            held = await self._db.read(followed.page, index, project)
            if not (held and held.key and held.under_index and held.at_root):
                raise NotFound(
                    f"{index} has signatures only from a wheelgate index of the same name"
                )
            return Signatures(held.key, held.under_index, held.at_root), found.lease
        key, stamp = await self._keys.current()

        def sign(depth: int) -> bytes:
            return key.sign(b"".join(page_html(page, files_folder("../" * depth, index, project))))

        under_index, at_root = [await compute(len(page.files), partial(sign, n)) for n in (3, 2)]
        return Signatures(fingerprint(key.numbers), under_index, at_root), (*found.lease, stamp)
