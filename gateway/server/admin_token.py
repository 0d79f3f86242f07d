"""The first admin token: made by the server, or given to it in `admin_token_file`."""

import os
import re
from pathlib import Path

from sqlalchemy import Connection

from wheelgate.auth.tokens import digest_of, new_token, save_token
from wheelgate.config.text import read_text
from wheelgate.core.actors import Actor
from wheelgate.core.errors import ConfigError
from wheelgate.store.blobs.disk import sync_path
from wheelgate.store.blobs.temp_files import disk_errors
from wheelgate.store.db.database import Database
from wheelgate.store.tables import events, sessions, state, tokens

TOKEN_FILE = "admin-token"
TOKEN_NAME = "first-admin"
_GRANTS = "admin:*:*"
_ISSUED = "first-token-issued"
_USED = "first-token-secret "
"""Followed by the digest of each secret that the token has had."""
_MIN_DISTINCT = 8


async def issue_first_token(db: Database, data_dir: Path) -> Path | None:
    """Once in the life of the data, so that revoking it does not bring another."""

    def issue(connection: Connection) -> Path | None:
        if state.get(connection, _ISSUED, bool):
            return None
        state.put(connection, _ISSUED, True)
        if tokens.named(connection, tokens.SHARED, TOKEN_NAME):
            return None
        secret, token = new_token(TOKEN_NAME)
        save_token(connection, Actor("first start"), token._replace(grants=_GRANTS))
        state.put(connection, _USED + token.digest, True)
        path = data_dir / TOKEN_FILE
        with disk_errors():
            path.unlink(missing_ok=True)
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                file.write(secret + "\n")
            sync_path(path)
        return path

    return None if await db.read(state.get, _ISSUED, bool) else await db.write(issue)


def read_admin_token(file: Path) -> str:
    """Raises ConfigError, which repeats nothing of the file, unless it holds a strong secret."""
    secret = read_text(file).strip()
    if not re.fullmatch(r"[A-Za-z0-9_+/=-]{32,256}", secret):
        fault = "must hold one line of 32 to 256 letters, digits and _+/=-"
    elif len(set(secret)) < _MIN_DISTINCT or secret[:16] in secret[1:]:
        fault = "repeats itself, so it could be guessed"
    else:
        return secret
    raise ConfigError(f"admin_token_file ({file}) {fault}; make it with `openssl rand -hex 32`")


async def adopt_admin_token(db: Database, file: Path) -> bool:
    """Give the token the file's secret, and say whether that secret is now valid.

    Each secret is taken once. So no restart undoes a revocation, nor does a node with an old file.
    """
    digest, actor = digest_of(read_admin_token(file)), Actor("admin_token_file")

    def adopt(connection: Connection) -> None:
        if state.get(connection, _USED + digest, bool):
            return
        state.put(connection, _USED + digest, True)
        state.put(connection, _ISSUED, True)
        token = tokens.named(connection, tokens.SHARED, TOKEN_NAME)
        if tokens.id_of(connection, digest) not in (None, token and token.id):
            raise ConfigError(f"admin_token_file ({file}) holds the secret of another token")
        if token is None:
            made = new_token(TOKEN_NAME).token
            save_token(connection, actor, made._replace(digest=digest, grants=_GRANTS))
        elif token.grants != _GRANTS or token.expires_at or token.parent:
            raise ConfigError(
                f"admin_token_file cannot be used while another token is named {TOKEN_NAME}"
            )
        elif token.digest != digest:
            state.put(connection, _USED + token.digest, True)
            tokens.save(connection, token._replace(digest=digest))
            sessions.remove_all(connection, token.id)
            events.record(connection, "token_rotate", actor, subject=token.name, id=token.id)

    if not await db.read(state.get, _USED + digest, bool):
        await db.write(adopt)
    return await db.read(tokens.id_of, digest) is not None
