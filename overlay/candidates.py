"""The releases of a project among which a follower chooses."""

from collections import defaultdict

from packaging.specifiers import SpecifierSet

from wheelgate.core.model import File, Page
from wheelgate.core.names import NormalizedName, parse_version, version_of, version_order
from wheelgate.formats.targets import Target
from wheelgate.overlay.views import View


class Candidates:
    """The files of one project that policy allows and that fit one target, by release."""

    def __init__(self, project: NormalizedName, files: list[File], target: Target | None) -> None:
        self._releases: defaultdict[str, list[File]] = defaultdict(list)
        for file in View(None, target).narrow(Page(project, files)).files:
            self._releases[version_of(file.filename, project)].append(file)
        self._newest_first = sorted(self._releases, key=version_order, reverse=True)

    def newest(self, wanted: SpecifierSet, most: int | None) -> list[list[File]]:
        """Past a limit, pre-releases and yanked releases count only as an installer's would."""
        versions = [each for each in self._newest_first if not wanted or _allows(wanted, each)]
        if most is not None:
            versions = [
                each for each in versions if not all(f.yanked for f in self._releases[each])
            ] or versions
            if not wanted.prereleases:
                versions = [each for each in versions if not _is_prerelease(each)] or versions
        return [self._releases[each] for each in versions[:most]]


def _allows(wanted: SpecifierSet, version: str) -> bool:
    parsed = parse_version(version)
    return parsed is not None and wanted.contains(parsed, prereleases=True)


def _is_prerelease(version: str) -> bool:
    parsed = parse_version(version)
    return parsed is not None and parsed.is_prerelease
