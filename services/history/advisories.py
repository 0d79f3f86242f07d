"""The advisories that bear on downloaded files."""

from wheelgate.overlay.registry import Indexes
from wheelgate.services.vulnerabilities import Vulnerability, known
from wheelgate.store.tables.download_records import DownloadedFile


async def advisories_of(
    indexes: Indexes, files: list[DownloadedFile]
) -> dict[DownloadedFile, list[Vulnerability]]:
    """For one project. A file is left out if no index that it passed has an advisory source."""
    graph, found = indexes.graph, dict[DownloadedFile, list[Vulnerability]]()
    for index in indexes.advisories:
        layers, above = graph.tree(index), {name for name in graph if index in graph.tree(name)}
        passed = [file for file in files if file.layer in layers and file.through in above]
        if not passed:
            continue
        versions = {file.version for file in passed}
        by_version = await known(indexes, index, passed[0].project, versions)
        for file in passed if by_version is not None else ():
            listed = found.setdefault(file, [])
            for each in (by_version or {}).get(file.version, ()):
                if not any(names_of(each) & names_of(other) for other in listed):
                    listed.append(each)
    return found


def names_of(advisory: Vulnerability) -> set[str]:
    return {name.upper() for name in (advisory.id, *advisory.aliases)}
