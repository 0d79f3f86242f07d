"""The blocks and waivers in force, as each process holds them."""

import hashlib
import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from sqlalchemy import Connection

from wheelgate.core.model import File
from wheelgate.core.names import NormalizedName, version_of
from wheelgate.overlay.rules import Rules, first_match
from wheelgate.store.tables import rules
from wheelgate.store.tables.rules import SHA256, Block, Waiver


class Origins(NamedTuple):
    """Whose projects an index's own files can be. An overlay has no files of its own."""

    public: bool = False
    hosted: bool = False


class ProjectBlocks(NamedTuple):
    """The blocks that can bear on one project in one index."""

    of_file: Callable[[File], Block | None]
    fingerprint: str


def citation(block: Block) -> str:
    return f'block "{block.rule}" ({block.reason})'


class AdminRules:
    """Blocks and waivers, indexed by name and by hash."""

    def __init__(self, connection: Connection) -> None:
        blocks = rules.every_block(connection)
        self.by_hash = {b.rule.removeprefix(SHA256): b for b in blocks if b.rule.startswith(SHA256)}
        self._hashes = hashlib.sha256(repr(self.by_hash).encode()).hexdigest()
        self._by_name = {(b.rule, b.is_hosted): b for b in blocks if not b.rule.startswith(SHA256)}
        self._names = Rules({rule for rule, _ in self._by_name})
        self._waivers = {w[:2]: w for w in rules.waivers_after(connection, time.time())}
        self._waived = Rules({rule for _, rule in self._waivers})

    def blocks(self, project: NormalizedName, origins: Origins) -> ProjectBlocks | None:
        named = {
            rule.text: (rule, block)
            for rule in self._names.of(project)
            for is_hosted, applies in ((False, origins.public), (True, origins.hosted))
            if applies and (block := self._by_name.get((rule.text, is_hosted)))
        }
        if not (named or (self.by_hash and any(origins))):
            return None
        ordered = [named[text][0] for text in sorted(named)]

        @cache
        def of_version(version: str) -> Block | None:
            rule = first_match(ordered, version, if_unreadable=True)
            return named[rule.text][1] if rule else None

        def of_file(file: File) -> Block | None:
            by_name = of_version(version_of(file.filename, project)) if named else None
            return by_name or self.by_hash.get(file.sha256 or "")

        return ProjectBlocks(of_file, f"{sorted(b for _, b in named.values())} {self._hashes}")

    def waivers(self, index: str, project: NormalizedName) -> list[Waiver]:
        found = (self._waivers.get((index, rule.text)) for rule in self._waived.of(project))
        return sorted(each for each in found if each and each.expires_at > time.time())
