"""Blocking releases everywhere, and waiving an index's policy for a time."""

import re
import time

from msgspec import Struct
from sqlalchemy import Connection

from wheelgate.auth.principals import Principal
from wheelgate.config.indexes import Policy
from wheelgate.config.rules import parse_rule
from wheelgate.core.actors import Actor
from wheelgate.core.errors import Invalid, NotFound
from wheelgate.core.event_kinds import EventKind
from wheelgate.core.grants import Action
from wheelgate.core.names import fold
from wheelgate.core.times import iso
from wheelgate.core.units import DAY
from wheelgate.overlay.registry import Indexes
from wheelgate.services.reasons import clean_reason
from wheelgate.store.db.database import Database
from wheelgate.store.tables import events, followed, journal, rules
from wheelgate.store.tables.rules import SHA256, Block, Waiver

MAX_RULE = 500
LONGEST_WAIVER = 366 * DAY


class BlockView(Struct):
    """A block in force."""

    rule: str
    hosted: bool
    reason: str
    by: str
    since: str


class BlockOutcome(Struct):
    """A new block."""

    block: BlockView
    not_blocked: list[str]
    """Hosted projects that match the name, which only a `hosted` block would stop."""


class WaiverView(Struct):
    """A waiver in force."""

    index: str
    rule: str
    reason: str
    by: str
    until: str


class Blocks:
    """The service that makes, lists and ends blocks and waivers. All of it needs `admin:*:*`."""

    def __init__(self, db: Database, indexes: Indexes) -> None:
        self._db = db
        self._indexes = indexes

    async def block(
        self, principal: Principal, rule: str, reason: str, is_hosted: bool = False
    ) -> BlockOutcome:
        principal.require(Action.ADMIN, None)
        rule, is_hosted = block_key(rule, is_hosted)
        block = Block(rule, is_hosted, clean_reason(reason, True), principal.name, time.time())

        def write(connection: Connection) -> list[str]:
            rules.save(connection, block)
            return announce(
                connection, self._indexes, "block", principal.actor, rule, is_hosted, block.reason
            )

        return BlockOutcome(_block_view(block), await self._db.write(write))

    async def unblock(self, principal: Principal, rule: str, is_hosted: bool = False) -> str:
        principal.require(Action.ADMIN, None)
        rule, is_hosted = block_key(rule, is_hosted)

        def write(connection: Connection) -> None:
            if not rules.remove_block(connection, rule, is_hosted):
                raise NotFound(f"There is no {'hosted ' * is_hosted}block with the rule {rule}")
            announce(connection, self._indexes, "unblock", principal.actor, rule, is_hosted, None)

        await self._db.write(write)
        return rule

    async def blocks(self, principal: Principal) -> list[BlockView]:
        principal.require(Action.ADMIN, None)
        return list(map(_block_view, await self._db.read(rules.every_block)))

    async def waive(
        self, principal: Principal, index: str, rule: str, seconds: float, reason: str
    ) -> WaiverView:
        # Not just the index's admin: the rules may be those of a layer that others share.
        principal.require(Action.ADMIN, None)
        graph, rule, now = self._indexes.graph, _name_rule(rule), time.time()
        if all(graph[name].policy == Policy() for name in graph.tree(self._indexes[index].name)):
            raise Invalid(f"Neither {index} nor any of its layers has a policy to waive")
        if not 0 < seconds <= LONGEST_WAIVER:
            raise Invalid("A waiver lasts more than zero and at most 366 days")
        waiver = Waiver(index, rule, clean_reason(reason, True), principal.name, now, now + seconds)

        def write(connection: Connection) -> None:
            rules.save(connection, waiver)
            events.record(
                connection,
                "waive",
                principal.actor,
                index=index,
                project=rules.exact_project(rule),
                subject=rule,
                reason=waiver.reason,
                until=iso(waiver.expires_at),
            )

        await self._db.write(write)
        return _waiver_view(waiver)

    async def unwaive(self, principal: Principal, index: str, rule: str) -> str:
        principal.require(Action.ADMIN, None)
        rule = _name_rule(rule)

        def write(connection: Connection) -> None:
            if not rules.remove_waiver(connection, index, rule, time.time()):
                raise NotFound(f"{index} has no waiver with the rule {rule}")
            project, actor = rules.exact_project(rule), principal.actor
            events.record(connection, "unwaive", actor, index=index, project=project, subject=rule)

        await self._db.write(write)
        return rule

    async def waivers(self, principal: Principal) -> list[WaiverView]:
        principal.require(Action.ADMIN, None)
        return list(map(_waiver_view, await self._db.read(rules.waivers_after, time.time())))


def announce(
    connection: Connection,
    indexes: Indexes,
    kind: EventKind,
    actor: Actor,
    rule: str,
    is_hosted: bool,
    reason: str | None,
) -> list[str]:
    """Tells webhooks by an event, and mirrors by the journal. Returns the names it missed."""
    project = rules.exact_project(rule)
    events.record(
        connection, kind, actor, project=project, subject=rule, reason=reason, hosted=is_hosted
    )
    entries, missed = [], set()
    for index, name in rules.hosted_projects(connection, rule):
        if index not in indexes.graph:
            continue
        copied = followed.page(connection, index, name)
        is_public = indexes.origins(index).public or (copied and copied.is_public)
        if is_hosted or rule.startswith(SHA256) or is_public:
            entries.append(journal.Entry(index, name, None, kind))
        else:
            missed.add(name)
    journal.append(connection, actor, entries)
    return sorted(missed)


def block_key(text: str, is_hosted: bool) -> tuple[str, bool]:
    """A hash is blocked wherever it is."""
    lowered = text.strip().lower()
    if re.fullmatch(r"(sha256[:=])?[0-9a-f]{64}", lowered):
        return SHA256 + lowered[-64:], False
    if lowered.startswith(SHA256):
        raise Invalid("A SHA-256 is 64 hexadecimal digits")
    return _name_rule(text), is_hosted


def _name_rule(text: str) -> str:
    """In one spelling, so that it can be removed by any."""
    if len(text) > MAX_RULE or not text.isprintable():
        raise Invalid(f"A rule is one line of at most {MAX_RULE} characters")
    try:
        rule = parse_rule(text)
    except ValueError as error:
        raise Invalid(str(error)) from error
    if rule.glob.lower().endswith((".whl", ".tar.gz")):
        raise Invalid(f"{rule.glob} is a filename; write NAME==VERSION")
    return f"{fold(rule.glob)}{rule.versions or ''}"


def _block_view(block: Block) -> BlockView:
    return BlockView(block.rule, block.is_hosted, block.reason, block.actor, iso(block.created_at))


def _waiver_view(waiver: Waiver) -> WaiverView:
    return WaiverView(*waiver[:4], iso(waiver.expires_at))
