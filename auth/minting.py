"""Trusted publishing: a short-lived token in exchange for a workload's ID token."""

import time

import msgspec
from sqlalchemy import Connection

from wheelgate.auth.authenticator import VerifyIdToken
from wheelgate.auth.roles import Roles
from wheelgate.auth.tokens import NewSecret, digest_of, new_token
from wheelgate.core.errors import Unauthenticated
from wheelgate.store.db.database import Database
from wheelgate.store.tables import events, tokens
from wheelgate.store.tables.tokens import JOB

LIFETIME = 15 * 60


class Minting:
    """A minted token keeps its job's claims, so its roles are judged at each request."""

    def __init__(self, db: Database, roles: Roles, verify: VerifyIdToken) -> None:
        self._db = db
        self._roles = roles
        self._verify = verify

    async def mint(self, id_token: str) -> NewSecret:
        claims, expires = await self._verify(id_token), time.time() + LIFETIME
        job = self._roles.job(claims, expires)
        if not job.is_known:
            raise Unauthenticated(job.problem)
        secret, token = new_token("", JOB, expires)
        token = token._replace(name=token.id, claims=msgspec.json.encode(claims).decode())

        def write(connection: Connection) -> None:
            tokens.save(connection, token)
            events.record(connection, "token_mint", job.actor, subject=token.name, id=token.id)

        await self._db.write(write)
        return NewSecret(secret, token)

    async def burn(self, secret: str) -> None:
        """Any other secret is ignored, so the outcome tells a stranger nothing."""

        def minted(connection: Connection) -> tokens.Token | None:
            token = tokens.get(connection, tokens.id_of(connection, digest_of(secret)) or "")
            return token if token and token.owner == JOB else None

        if token := await self._db.read(minted):
            await self._db.write(tokens.remove, token)
