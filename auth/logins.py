"""The gateway's half of `wheelgate login`: a person approves a code, which gets one token."""

import time

from wheelgate.auth.principals import Principal
from wheelgate.auth.resolver import PrincipalResolver
from wheelgate.auth.tokens import NewSecret, Tokens
from wheelgate.core.errors import Forbidden
from wheelgate.core.login_codes import code_of, read_code
from wheelgate.store.db.database import Database
from wheelgate.store.tables import sessions

APPROVED_FOR = 120


class Logins:
    """An approval is stored as a short session, so it ends with its person's other sessions."""

    def __init__(self, db: Database, resolver: PrincipalResolver, tokens: Tokens) -> None:
        self._db = db
        self._resolver = resolver
        self._tokens = tokens

    async def approve(self, principal: Principal, typed: str) -> None:
        if principal.person is None or principal.token is not None:
            raise Forbidden("Sign in as a person, not with a token, to approve a login")
        key, expires = f"login {read_code(typed)}", time.time() + APPROVED_FOR
        await self._db.write(sessions.add, sessions.Session(key, principal.person, True, expires))

    async def collect(self, secret: str, name: str) -> NewSecret | None:
        """None until the secret's code has been approved."""
        key = f"login {code_of(secret)}"
        if not await self._db.read(sessions.get, key):
            return None
        approval = await self._db.write(sessions.take, key)
        if approval is None:
            return None
        principal = await self._resolver.person(approval.holder)
        if not principal.is_known:
            raise Forbidden(principal.problem)
        return await self._tokens.create(principal, name)
