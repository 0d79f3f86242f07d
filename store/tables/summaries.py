"""The summary that a project is searched by: that of its newest release."""

from sqlalchemy import Connection, bindparam, select

from wheelgate.core.names import NormalizedName, parse_version, version_order
from wheelgate.store.db.schema import hosted_files, hosted_projects, page_heads
from wheelgate.store.db.statements import matching

_STATEMENTS = {
    is_hosted: (
        select(table.c.summary_version).where(matching(table, "index_name", "project")),
        table.update().where(
            table.c.index_name == bindparam("in_index"), table.c.project == bindparam("of_project")
        ),
    )
    for is_hosted, table in ((True, hosted_projects), (False, page_heads))
}
_HOSTED_VERSIONS = (
    select(hosted_files.c.version)
    .where(matching(hosted_files, "index_name", "project"), hosted_files.c.deleted_at.is_(None))
    .distinct()
)


def rank(version: str) -> tuple[object, ...]:
    """Any final release is above every pre-release, as for an installer."""
    parsed = parse_version(version)
    return bool(parsed and not parsed.is_prerelease), version_order(version)


def note(
    connection: Connection,
    index: str,
    project: NormalizedName,
    version: str,
    summary: str,
    is_hosted: bool,
) -> None:
    """Does nothing if a newer release is known."""
    (read, update), key = _STATEMENTS[is_hosted], {"index_name": index, "project": project}
    known = connection.scalar(read, key)
    if known is None or rank(known) > rank(version):
        # That one may have been deleted since, or come with no version beside its summary.
        newer = connection.scalars(_HOSTED_VERSIONS, key).all() if is_hosted else [known or ""]
        if any(rank(each) > rank(version) for each in newer):
            return
    values = {"summary": summary, "summary_version": version}
    connection.execute(update, {"in_index": index, "of_project": project, **values})
