"""Signing a browser in. Its cookie is a random value that only the database ties to someone."""

import hmac
import re
import secrets
import time
from urllib.parse import urlsplit

from aiohttp import web

from wheelgate.auth.authenticator import Authenticator
from wheelgate.auth.principals import ANONYMOUS, Principal
from wheelgate.auth.tokens import digest_of
from wheelgate.core.errors import Forbidden, Unauthenticated
from wheelgate.gateway.http.forwarding import Forwarding
from wheelgate.store.db.database import Database
from wheelgate.store.tables import sessions

COOKIE = "wheelgate_session"
LIFETIME = 12 * 3600
_VALUE = re.compile(r"[0-9a-f]{64}")


def new_cookie() -> str:
    return secrets.token_hex(32)


def cookie_in(request: web.BaseRequest) -> str:
    value = request.cookies.get(COOKIE, "")
    return value if _VALUE.fullmatch(value) else ""


def csrf_of(cookie: str) -> str:
    """What a form carries to show that it came from a page that was sent to this browser.

    Its end differs on each page, which tells a repeated act from a form that was sent twice.
    """
    return f"{_proof(cookie)}.{secrets.token_hex(8)}" if cookie else ""


def check_csrf(cookie: str, given: str) -> None:
    proof = given.partition(".")[0].encode()
    if not cookie or not hmac.compare_digest(_proof(cookie).encode(), proof):
        raise Forbidden("This form is out of date, or cookies are off. Reload it and try again")


def _proof(cookie: str) -> str:
    return hmac.digest(cookie.encode(), b"form", "sha256").hex()


class Sessions:
    """Begins, reads and ends the sessions of signed-in browsers."""

    def __init__(self, db: Database, authenticator: Authenticator, forwarding: Forwarding) -> None:
        self._db = db
        self._authenticator = authenticator
        self._forwarding = forwarding

    async def principal(self, cookie: str) -> Principal:
        return await self._authenticator.by_session(digest_of(cookie)) if cookie else ANONYMOUS

    async def holder(self, request: web.BaseRequest) -> Principal:
        return (
            await self.principal(cookie_in(request)) if "Cookie" in request.headers else ANONYMOUS
        )

    async def begin_with_token(self, secret: str) -> str:
        principal = await self._authenticator.by_secret(secret)
        if principal.token is None:
            raise Unauthenticated("That token is wrong, expired or revoked")
        return await self.begin(principal.token, is_person=False)

    async def begin(self, holder: str, is_person: bool) -> str:
        """Returns a new cookie, so that one planted beforehand is worth nothing."""
        cookie = new_cookie()
        session = sessions.Session(digest_of(cookie), holder, is_person, time.time() + LIFETIME)
        await self._db.write_nondurable(sessions.add, session)
        return cookie

    async def end(self, cookie: str) -> None:
        await self._db.write(sessions.remove, digest_of(cookie))

    def set_cookie(self, request: web.BaseRequest, response: web.Response, cookie: str) -> None:
        """An empty one clears it."""
        base = urlsplit(self._forwarding.base_url(request))
        # Under another name than its public one, the gateway may be at another path too.
        is_public = base.netloc.lower() == self._forwarding.host(request).lower()
        response.set_cookie(
            COOKIE,
            cookie,
            max_age=LIFETIME if cookie else 0,
            path=f"{base.path}/" if is_public else "/",
            secure=base.scheme == "https" or request.secure,
            httponly=True,
            samesite="Lax",
        )
