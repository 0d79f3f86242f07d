"""The blocks, withdrawals and waivers in force, as each process holds them."""

import hashlib
import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from sqlalchemy import Connection

from wheelgate.core.model import File
from wheelgate.core.names import NormalizedName, version_of
from wheelgate.overlay.rules import Rules, first_match
from wheelgate.store.tables import rules, transfers
from wheelgate.store.tables.rules import SHA256, Block, Waiver


class Origins(NamedTuple):
    """Whose projects an index's own files can be. An overlay has no files of its own."""

    public: bool = False
    hosted: bool = False


class ProjectBlocks(NamedTuple):
    """The blocks that can bear on one project in one index."""

    of_file: Callable[[File], Block | None]
    fingerprint: str


class Withdrawal(Block):
    """A block of one file in one index, which a bundle brought. Its `rule` is the filename."""


def citation(block: Block) -> str:
    if isinstance(block, Withdrawal):
        return f"withdrawn by a bundle ({block.reason})"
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
        delivered = transfers.delivered_rules(connection).values()
        self.advised = {index for each in delivered for index in each.advised}
        """The indexes that bundles have brought advisories for."""
        self.withdrawn: dict[NormalizedName, dict[tuple[str, str], Block]] = {}
        """By project, and then by index and filename."""
        for index, project, filename, reason in (w for d in delivered for w in d.withdrawals):
            withdrawal = Withdrawal(filename, False, reason, "", 0)
            self.withdrawn.setdefault(project, {})[index, filename] = withdrawal

    def blocks(self, project: NormalizedName, origins: Origins) -> ProjectBlocks | None:
        named = {
            rule.text: (rule, block)
            for rule in self._names.of(project)
            for is_hosted, applies in ((False, origins.public), (True, origins.hosted))
            if applies and (block := self._by_name.get((rule.text, is_hosted)))
        }
        withdrawn = self.withdrawn.get(project, {})
        if not (named or ((self.by_hash or withdrawn) and any(origins))):
            return None
        ordered = [named[text][0] for text in sorted(named)]

        @cache
        def of_version(version: str) -> Block | None:
            rule = first_match(ordered, version, if_unreadable=True)
            return named[rule.text][1] if rule else None

        def of_file(file: File) -> Block | None:
            by_name = of_version(version_of(file.filename, project)) if named else None
            block = by_name or self.by_hash.get(file.sha256 or "")
            return block or withdrawn.get((file.layer, file.filename))

        by_rule = sorted(block for _, block in named.values())
        return ProjectBlocks(of_file, f"{by_rule} {self._hashes} {sorted(withdrawn.items())}")

    def waivers(self, index: str, project: NormalizedName) -> list[Waiver]:
        found = (self._waivers.get((index, rule.text)) for rule in self._waived.of(project))
        return sorted(each for each in found if each and each.expires_at > time.time())

    def waived_names(self, index: str) -> tuple[Callable[[NormalizedName], bool], set[float]]:
        """A test of whether the index has a waiver for a name, and when its waivers end."""
        now = time.time()
        live = [w for (on, _), w in self._waivers.items() if on == index and w.expires_at > now]
        waived = Rules({waiver.rule for waiver in live})
        return lambda name: bool(waived.of(name)), {waiver.expires_at for waiver in live}
