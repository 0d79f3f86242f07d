"""The files and metadata that a dependency closure is read from: the copy's, or the origin's."""

from functools import partial

from wheelgate.core.model import METADATA, QUARANTINED, File
from wheelgate.core.names import NormalizedName
from wheelgate.hosted.index import as_file
from wheelgate.hosted.replication.origin import Origin
from wheelgate.store.db.database import Database
from wheelgate.store.tables import hosted
from wheelgate.upstream.pages.client import MAX_PAGE, Fetched, read_page


class CopiedReleases:
    """What a follower lists."""

    def __init__(self, index: str, db: Database) -> None:
        self._index = index
        self._db = db

    async def files(self, project: NormalizedName) -> list[File]:
        rows = await self._db.read(hosted.files, self._index, project)
        return [as_file(row) for row in rows if row.deleted_at is None]

    async def metadata(self, project: NormalizedName, file: File) -> bytes | None:
        return await self._db.read(hosted.metadata, self._index, project, file.filename)


class OriginReleases(CopiedReleases):
    """What the origin lists, for a dry run, which downloads no distribution."""

    def __init__(self, index: str, db: Database, origin: Origin) -> None:
        super().__init__(index, db)
        self._origin = origin
        self._pages: dict[NormalizedName, list[File]] = {}

    async def files(self, project: NormalizedName) -> list[File]:
        if project not in self._pages:
            parse = partial(read_page, project, self._index)
            outcome = await self._origin.pages.fetch(project, parse, None, None)
            page = outcome.value if isinstance(outcome, Fetched) else None
            self._pages[project] = page.files if page and page.status != QUARANTINED else []
        return self._pages[project]

    async def metadata(self, project: NormalizedName, file: File) -> bytes | None:
        body = await super().metadata(project, file)
        if body is None and file.metadata is not None:
            path, mark, query = file.url.partition("?")
            return await self._origin.client.read(f"{path}{METADATA}{mark}{query}", {}, MAX_PAGE)
        return body
