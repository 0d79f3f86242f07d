"""Provenance documents (PEP 740), uploaded here or fetched from an upstream."""

from sqlalchemy import Connection, select

from wheelgate.core.model import File
from wheelgate.store.db.schema.provenance import provenance
from wheelgate.store.db.statements import matching, upsert

_BODY = select(provenance.c.body).where(matching(provenance, "project", "filename", "origin"))
_KEYS = select(provenance.c.filename, provenance.c.origin).where(matching(provenance, "project"))


def upload_origin(sha256: str, upload_time: str | None) -> str:
    """Names one upload in every index that it is promoted to, and no other upload of its bytes."""
    return f"{sha256} {upload_time}"


def upstream_origin(sha256: str, index: str) -> str:
    return f"{index} {sha256}"


def origin_of(file: File, sha256: str) -> str:
    if file.url:
        return upstream_origin(sha256, file.layer)
    return upload_origin(sha256, file.upload_time)


def load(connection: Connection, project: str, filename: str, origin: str) -> bytes | None:
    where = {"project": project, "filename": filename, "origin": origin}
    body: bytes | None = connection.scalar(_BODY, where)
    return body


def save(connection: Connection, project: str, filename: str, origin: str, body: bytes) -> None:
    row = {"project": project, "filename": filename, "origin": origin, "body": body}
    upsert(connection, provenance, row)


def of_project(connection: Connection, project: str) -> set[tuple[str, str]]:
    """The filenames and origins that have a document."""
    return {(row[0], row[1]) for row in connection.execute(_KEYS, {"project": project})}
