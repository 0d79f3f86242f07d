"""The `deny_licenses` rule."""

import asyncio
from collections.abc import Iterable
from functools import cache, partial

import msgspec

from wheelgate.core.cpu import compute
from wheelgate.core.errors import Invalid, NotFound, TooLarge
from wheelgate.core.model import File, Index, Lookup, Query
from wheelgate.core.names import NormalizedName, version_of
from wheelgate.formats.licenses import Declared, DeniedLicenses, declared_in
from wheelgate.overlay.inspection import InspectingRule, PerFile, every_file, to_inspect, unwaived
from wheelgate.overlay.registry import Indexes
from wheelgate.store.blobs.metadata import metadata_of_content
from wheelgate.store.store import Store


class LicenseRule(InspectingRule):
    """Leaves out files by the licence in their metadata."""

    kind = "license"

    def __init__(self, indexes: Indexes, store: Store, patterns: Iterable[str]) -> None:
        super().__init__(indexes, store)
        self._denied = DeniedLicenses(patterns)

    async def judge(self, inner: Index, query: Query, found: Lookup) -> PerFile:
        listed, project = found.page.files if found.page else [], query.project
        wanted = await compute(len(listed), partial(to_inspect, query, listed))
        known, applies = await self._known(project, *wanted), unwaived(query)

        @cache
        def denial(value: str) -> str | None:
            return self._denied.denial(msgspec.json.decode(value, type=Declared))

        def release(file: File) -> tuple[str, str]:
            return file.layer, version_of(file.filename, project)

        @cache
        def denied_releases() -> dict[tuple[str, str], str]:
            values = ((file, known.of_file(file)) for file in every_file(found))
            return {release(f): v for f, v in values if v and v != _UNREADABLE and denial(v)}

        def of_file(file: File) -> str | None:
            # Until it is read, a file goes with the rest of its release.
            value = known.of_file(file) or denied_releases().get(release(file))
            denied = value and applies(file) and denial(value)
            return f"deny_licenses: {denied}" if denied else None

        return PerFile(of_file, known.dependencies)

    def _stamp(self, file: File) -> str:
        return f"{file.content_id} {(file.metadata or {}).get('sha256', '')}"

    async def _learn(self, project: NormalizedName, file: File, is_needed: bool) -> str | None:
        source = self._indexes.sources[file.layer]
        cached_files = self._indexes.cached_files.get(file.layer)
        try:
            if cached_files and not is_needed:
                body = await cached_files.cheap_metadata(project, file)
            else:
                body = await source.metadata(project, file)
        except NotFound:
            if not is_needed:
                return None
            content = await source.open(project, file)
            try:
                body = await metadata_of_content(content, file.filename, self._store.temp_dir)
            except (Invalid, TooLarge):
                return _UNREADABLE
        if body is None:
            return None
        return msgspec.json.encode(await asyncio.to_thread(declared_in, body)).decode()


_UNREADABLE = msgspec.json.encode(Declared(is_unreadable=True)).decode()
