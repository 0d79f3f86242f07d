"""What bundles have carried out of this store and into it, kept as named values."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct, field
from sqlalchemy import Connection

from wheelgate.core.names import NormalizedName
from wheelgate.formats.osv import Advisory
from wheelgate.store.db.changes import LOCAL, RULES, invalidate
from wheelgate.store.tables import state

_HISTORY, _LAST, _RULES = "bundles from ", "last bundle import", "delivered rules"
_ADVISORIES = "delivered advisories of "


class History(Struct):
    """What has been imported from one source."""

    sequence: int = 0
    ids: list[str] = field(default_factory=list)
    imported_at: float | None = None
    signers: list[str] = field(default_factory=list)


class DeliveredRules(Struct):
    """What one source has in force here. Only a later bundle from that source ends any of it."""

    withdrawals: list[tuple[str, NormalizedName, str, str]] = field(default_factory=list)
    """An index, a project, a filename and the reason."""
    blocks: list[tuple[str, bool, str]] = field(default_factory=list)
    """A rule, whether it is about hosted projects, and the reason."""
    advised: list[str] = field(default_factory=list)
    """The indexes that it has sent advisories for."""


def history(connection: Connection, source: str) -> History:
    return state.get(connection, _HISTORY + source, History) or History()


def histories(connection: Connection) -> dict[str, History]:
    return state.under(connection, _HISTORY, History)


def last_import(connection: Connection) -> History | None:
    return state.get(connection, _LAST, History)


def save_history(connection: Connection, source: str, new: History) -> None:
    state.put(connection, _HISTORY + source, new)
    state.put(connection, _LAST, msgspec.structs.replace(new, ids=new.ids[-1:]))


def delivered_rules(connection: Connection) -> dict[str, DeliveredRules]:
    """By source."""
    return state.get(connection, _RULES, dict[str, DeliveredRules]) or {}


def save_delivered_rules(connection: Connection, rules: Mapping[str, DeliveredRules]) -> None:
    state.put(connection, _RULES, rules)
    invalidate(connection, RULES)


def _by_source(connection: Connection, key: str) -> dict[str, list[Advisory]]:
    return state.get(connection, key, dict[str, list[Advisory]]) or {}


def advisories(connection: Connection, index: str, project: str) -> list[Advisory] | None:
    """None when no source has said."""
    found = _by_source(connection, f"{_ADVISORIES}{index}/{project}")
    return [each for listed in found.values() for each in listed] if found else None


def advisories_with_id(connection: Connection, index: str, name: str) -> list[Advisory]:
    text = msgspec.json.encode(name).decode()
    rows = state.under(connection, f"{_ADVISORIES}{index}/", dict[str, list[Advisory]], text)
    return [a for row in rows.values() for listed in row.values() for a in listed if a.id == name]


def save_advisories(
    connection: Connection, source: str, index: str, project: str, new: list[Advisory] | None
) -> None:
    key = f"{_ADVISORIES}{index}/{project}"
    found = _by_source(connection, key)
    if new is None:
        found.pop(source, None)
    else:
        found[source] = new
    state.put(connection, key, found)
    invalidate(connection, LOCAL, project)
