"""Forms that are sent twice, as by a double click: the second gets the first one's answer."""

import asyncio
import hmac
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec
from aiohttp import web

from wheelgate.core.errors import Conflict, StorageError
from wheelgate.store.db.database import Database
from wheelgate.store.tables import sent_forms

POLL_INTERVAL = 0.05
_NONCE = 12

_Answer = tuple[int, dict[str, str], bytes]


async def once(
    db: Database, cookie: str, sent: str, handle: Callable[[], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    """On whichever node. An answer may hold a secret, so only the same cookie can decrypt it."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # Slow to import.

    def derive(purpose: str) -> bytes:
        return hmac.digest(cookie.encode(), f"{purpose} {sent}".encode(errors="replace"), "sha256")

    key, cipher = derive("row").hex(), AESGCM(derive("answer"))
    while not await db.write_nondurable(sent_forms.claim, key):
        if sealed := await _answer_to_first(db, key):
            plain = cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], None)
            status, headers, body = msgspec.msgpack.decode(plain, type=_Answer)
            return web.Response(status=status, headers=headers, body=body)
    sealed = None
    try:
        response = await handle()
        if isinstance(response, web.Response) and response.status < 400:
            headers = {str(name): value for name, value in response.headers.items()}
            plain = msgspec.msgpack.encode((response.status, headers, response.body or b""))
            sealed = (nonce := os.urandom(_NONCE)) + cipher.encrypt(nonce, plain, None)
        return response
    finally:
        with suppress(StorageError):
            await db.write_nondurable(sent_forms.finish, key, sealed)


async def _answer_to_first(db: Database, key: str) -> bytes | None:
    """None if it failed."""
    while first := await db.read(sent_forms.get, key):
        if first.answer:
            return first.answer
        if time.time() > first.at + sent_forms.KEPT_FOR:
            raise Conflict("This form was sent before, and its outcome is unknown; reload the page")
        await asyncio.sleep(POLL_INTERVAL)
    return None
