"""Blocks and waivers: the rules that an admin makes while the gateway runs."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from sqlalchemy import Connection, select

from wheelgate.config.rules import parse_rule
from wheelgate.core.names import VALID_NAME, NormalizedName
from wheelgate.store.db.changes import EVERYTHING, LOCAL, RULES, invalidate
from wheelgate.store.db.schema import blocks, hosted_files, waivers
from wheelgate.store.db.statements import upsert

SHA256 = "sha256:"


class Block(NamedTuple):
    """A row of `blocks`, in the order of its columns."""

    rule: str
    """A name or glob with optional versions, or `sha256:HEX`."""
    is_hosted: bool
    """Whether a name means our own project, and not the public one."""
    reason: str
    actor: str
    created_at: float


class Waiver(NamedTuple):
    """A row of `waivers`, in the order of its columns."""

    index_name: str
    rule: str
    reason: str
    actor: str
    created_at: float
    expires_at: float


def every_block(connection: Connection) -> list[Block]:
    query = select(blocks).order_by(blocks.c.created_at.desc())
    return list(map(Block._make, connection.execute(query)))


def waivers_after(connection: Connection, moment: float) -> list[Waiver]:
    query = select(waivers).where(waivers.c.expires_at > moment).order_by(waivers.c.expires_at)
    return list(map(Waiver._make, connection.execute(query)))


def save(connection: Connection, row: Block | Waiver) -> None:
    upsert(connection, blocks if isinstance(row, Block) else waivers, row._asdict())
    _invalidate(connection, row.rule)


def remove_block(connection: Connection, rule: str, is_hosted: bool) -> bool:
    _invalidate(connection, rule)
    wanted = blocks.c.rule == rule, blocks.c.is_hosted == is_hosted
    return connection.execute(blocks.delete().where(*wanted)).rowcount > 0


def remove_waiver(connection: Connection, index: str, rule: str, now: float) -> bool:
    _invalidate(connection, rule)
    connection.execute(waivers.delete().where(waivers.c.expires_at <= now))
    wanted = waivers.c.index_name == index, waivers.c.rule == rule
    return connection.execute(waivers.delete().where(*wanted)).rowcount > 0


def exact_project(rule: str) -> str | None:
    """The one project that a rule is about, if it names one."""
    name = "" if rule.startswith(SHA256) else parse_rule(rule).glob
    return name if VALID_NAME.fullmatch(name) else None


def hosted_projects(connection: Connection, rule: str) -> list[tuple[str, NormalizedName]]:
    """The indexes and projects of the hosted and followed files that a rule may be about."""
    c = hosted_files.c
    query = select(c.index_name, c.project).distinct()
    if rule.startswith(SHA256):
        rows = connection.execute(query.where(c.sha256 == rule.removeprefix(SHA256)))
        return [(index, project) for index, project in rows]
    glob = parse_rule(rule).glob
    rows = connection.execute(query.where(c.project == glob) if exact_project(rule) else query)
    return [(index, project) for index, project in rows if fnmatchcase(project, glob)]


def _invalidate(connection: Connection, rule: str) -> None:
    invalidate(connection, RULES)
    if project := exact_project(rule):
        invalidate(connection, LOCAL, project)
    else:
        invalidate(connection, EVERYTHING)
