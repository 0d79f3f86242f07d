"""The `provenance = "no-downgrade"` rule."""

import asyncio
from collections.abc import Iterable
from functools import partial
from importlib.metadata import version

from msgspec.structs import replace

from wheelgate.core.cpu import compute
from wheelgate.core.errors import Invalid
from wheelgate.core.model import File, Index, Lookup, Query
from wheelgate.core.names import NormalizedName, version_of, version_order
from wheelgate.formats import attestations
from wheelgate.overlay.inspection import InspectingRule, PerFile, every_file, to_inspect, unwaived
from wheelgate.overlay.policy import published_at
from wheelgate.overlay.provenance import provenance_of
from wheelgate.overlay.registry import Indexes
from wheelgate.overlay.rules import Rules, first_match
from wheelgate.store.store import Store

_UNVERIFIED = ""


class NoDowngradeRule(InspectingRule):
    """Holds what follows a project's first attested file to that file's publisher.

    Not to the latest one's, or the second of two bad releases would pass.
    """

    kind = "publisher"

    def __init__(self, indexes: Indexes, store: Store, exempt: Iterable[str]) -> None:
        super().__init__(indexes, store)
        self._exempt = Rules(exempt)
        self._verifier = version("sigstore")  # Another may have another trust root.

    async def judge(self, inner: Index, query: Query, found: Lookup) -> PerFile:
        project, whole = query.project, found
        if query.filenames:
            whole = await inner.look_up(replace(query, filenames=()))
        exempt, applies = self._exempt.of(project), unwaived(query)

        def counts(file: File) -> bool:
            return not (exempt and first_match(exempt, version_of(file.filename, project), False))

        def order(file: File) -> tuple[float, object]:
            return published_at(file), version_order(version_of(file.filename, project))

        def first_attested() -> dict[str, File]:
            files = (*every_file(whole), *every_file(found))
            attested = (f for f in files if f.provenance and counts(f))
            return {file.layer: file for file in sorted(attested, key=order, reverse=True)}

        listed = found.page.files if found.page else []
        firsts = await compute(len(whole.page.files) if whole.page else 0, first_attested)
        attested = (file for file in listed if file.provenance and counts(file))
        wanted = await compute(len(listed), partial(to_inspect, query, attested))
        needed, ahead = (
            [*files, *{f.layer: firsts[f.layer] for f in files}.values()] for files in wanted
        )
        known = await self._known(project, needed, ahead)

        def reason(file: File) -> str | None:
            first = firsts.get(file.layer)
            if first is None or not (counts(file) and applies(file)):
                return None
            if not file.provenance:
                is_later = order(file) > order(first)
                return f"no attestation, though {first.filename} has one" if is_later else None
            signers, expected = known.of_file(file), known.of_file(first)
            if signers == _UNVERIFIED:
                return "its attestation does not verify"
            if signers is None or expected is None or signers == expected:
                return None
            return f"attested by {signers}, but {first.filename} by {expected or 'nobody verified'}"

        def of_file(file: File) -> str | None:
            return (why := reason(file)) and f"provenance no-downgrade: {why}"

        return PerFile(of_file, (*whole.dependencies, *known.dependencies))

    def _stamp(self, file: File) -> str:
        return f"{file.content_id} {self._verifier}"

    async def _learn(self, project: NormalizedName, file: File, is_needed: bool) -> str | None:
        if not (is_needed or file.sha256):
            return None
        body = await provenance_of(self._indexes, self._store.db, project, file)
        subject = file.filename, await self._indexes.sha256_of(project, file)
        try:
            return ", ".join(await asyncio.to_thread(attestations.verified_signers, body, *subject))
        except Invalid:
            return _UNVERIFIED
