"""Hosted projects and their files.

A deleted file keeps its row for good, so that its filename can never name other bytes.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from wheelgate.core.batches import batches
from wheelgate.core.names import NormalizedName
from wheelgate.store.db.schema import hosted_files, hosted_metadata, hosted_projects
from wheelgate.store.db.schema import journal as journal_table
from wheelgate.store.db.statements import ProjectFiles, matching, upsert
from wheelgate.store.tables import journal


class HostedFile(NamedTuple):
    """A row of `hosted_files`, in the order of its columns."""

    project: NormalizedName
    index_name: str
    filename: str
    version: str
    identity: str
    """Equal for filenames that installers take for the same file."""
    sha256: str
    size: int
    upload_time: str | None
    requires_python: str | None
    metadata_sha256: str | None
    yanked: str | None = None
    """The reason, which may be empty; None when it is not yanked."""
    deleted_at: float | None = None
    purged: bool = False
    """Deleted beyond restoring."""

    def entry(self, verb: str) -> journal.Entry:
        action = f"{verb} {self.filename}"
        return journal.Entry(self.index_name, self.project, self.version or None, action)


_SUMMARY = select(hosted_projects.c.summary).where(
    matching(hosted_projects, "index_name", "project")
)
_FILES = ProjectFiles(hosted_files)
_NAMESAKES = _FILES.every.where(matching(hosted_files, "identity"))
_METADATA = select(hosted_metadata.c.body).where(matching(hosted_metadata, "sha256"))
_FILES_OF = select(hosted_files).where(
    matching(hosted_files, "index_name"),
    hosted_files.c.project.in_(bindparam("projects", expanding=True)),
)
_OWNED = select(hosted_projects.c.project).where(
    matching(hosted_projects, "index_name"),
    hosted_projects.c.project.in_(bindparam("projects", expanding=True)),
)
_NEWEST_SERIAL = (
    select(func.max(journal_table.c.serial))
    .where(journal_table.c.project == hosted_projects.c.project)
    .scalar_subquery()
)
_PROJECTS = (
    select(hosted_projects.c.project, _NEWEST_SERIAL)
    .where(hosted_projects.c.index_name == bindparam("index_name"))
    .order_by(hosted_projects.c.project)
)


def owns(connection: Connection, index: str, project: NormalizedName) -> bool:
    return summary(connection, index, project) is not None


def owned_among(
    connection: Connection, index: str, projects: Collection[NormalizedName]
) -> set[NormalizedName]:
    return set(connection.scalars(_OWNED, {"index_name": index, "projects": list(projects)}))


def summary(connection: Connection, index: str, project: NormalizedName) -> str | None:
    text: str | None = connection.scalar(_SUMMARY, {"index_name": index, "project": project})
    return text


def own(connection: Connection, index: str, project: NormalizedName, summary: str | None) -> None:
    own_all(connection, {(index, project): summary or ""})


def own_all(connection: Connection, summaries: Mapping[tuple[str, NormalizedName], str]) -> None:
    """By index and project. An empty summary leaves the stored one."""
    rows = [
        {"index_name": index, "project": project, "summary": summary}
        for (index, project), summary in summaries.items()
    ]
    upsert(connection, hosted_projects, *(r for r in rows if r["summary"]), replace=["summary"])
    upsert(connection, hosted_projects, *(r for r in rows if not r["summary"]), replace=[])


def disown(connection: Connection, index: str, project: NormalizedName) -> None:
    statement = hosted_projects.delete().where(matching(hosted_projects, "index_name", "project"))
    connection.execute(statement, {"index_name": index, "project": project})


def files(
    connection: Connection, index: str, project: NormalizedName, *filenames: str
) -> list[HostedFile]:
    """Deleted files too. With no filenames, all of the project's."""
    rows = _FILES.among(connection, index, project, filenames)
    return list(map(HostedFile._make, rows))


def files_of(
    connection: Connection, index: str, projects: Collection[NormalizedName]
) -> dict[NormalizedName, list[HostedFile]]:
    """Deleted files too."""
    found: dict[NormalizedName, list[HostedFile]] = {project: [] for project in projects}
    rows = connection.execute(_FILES_OF, {"index_name": index, "projects": list(projects)})
    for row in map(HostedFile._make, rows):
        found[row.project].append(row)
    return found


def with_bytes(connection: Connection, index: str) -> list[NormalizedName]:
    """The projects that have a file which is listed or can be restored."""
    c = hosted_files.c
    query = select(c.project).where(c.index_name == index, ~c.purged).distinct()
    return sorted(connection.scalars(query))


def stored_size(connection: Connection, index: str) -> int:
    """Of the files that are listed or can be restored."""
    c = hosted_files.c
    query = select(func.sum(c.size)).where(c.index_name == index, ~c.purged)
    return int(connection.scalar(query) or 0)


def listed(connection: Connection, index: str) -> Iterator[HostedFile]:
    """Every file that is not deleted, by project."""
    c = hosted_files.c
    query = select(hosted_files).where(c.index_name == index, c.deleted_at.is_(None))
    return map(HostedFile._make, connection.execute(query.order_by(c.project)))


def with_same_identity(connection: Connection, file: HostedFile) -> list[HostedFile]:
    where = {"index_name": file.index_name, "project": file.project, "identity": file.identity}
    return list(map(HostedFile._make, connection.execute(_NAMESAKES, where)))


def save(connection: Connection, *saved: HostedFile) -> None:
    upsert(connection, hosted_files, *(file._asdict() for file in saved))


def save_metadata(connection: Connection, bodies: Mapping[str, bytes]) -> None:
    rows = ({"sha256": sha256, "body": body} for sha256, body in bodies.items())
    upsert(connection, hosted_metadata, *rows)  # Over one that may have been damaged.


def release_metadata(connection: Connection, purged: Iterable[HostedFile]) -> None:
    """Metadata names its project, so only that project's files can share it."""
    c = hosted_files.c
    unused = {(row.project, row.metadata_sha256) for row in purged}
    for project in {project for project, _ in unused}:
        kept = select(c.metadata_sha256).where(c.project == project, ~c.purged)
        unused -= {(project, sha256) for sha256 in connection.scalars(kept)}
    for batch in batches(sha256 for _, sha256 in unused if sha256):
        connection.execute(hosted_metadata.delete().where(hosted_metadata.c.sha256.in_(batch)))


def deleted_before(connection: Connection, moment: float) -> list[HostedFile]:
    query = select(hosted_files).where(hosted_files.c.deleted_at < moment, ~hosted_files.c.purged)
    return list(map(HostedFile._make, connection.execute(query)))


def metadata(
    connection: Connection, index: str, project: NormalizedName, filename: str
) -> bytes | None:
    """None for a body that is damaged, as for one that is missing."""
    for file in files(connection, index, project, filename):
        body: bytes | None = connection.scalar(_METADATA, {"sha256": file.metadata_sha256})
        if body is not None and hashlib.sha256(body).hexdigest() == file.metadata_sha256:
            return body
    return None


def catalogs(
    connection: Connection, indexes: Collection[str]
) -> tuple[int, dict[str, list[tuple[NormalizedName, int | None]]]]:
    """The journal's head, and each index's names with their serials."""
    listed = {
        index: [(row[0], row[1]) for row in connection.execute(_PROJECTS, {"index_name": index})]
        for index in indexes
    }
    return journal.head(connection), listed
