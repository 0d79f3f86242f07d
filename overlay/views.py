"""Views: a project's page, narrowed to the files of a date or those that fit a target."""

import re
from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace
from packaging.utils import parse_wheel_filename

from wheelgate.core.batches import yielding
from wheelgate.core.errors import Invalid
from wheelgate.core.model import File, Page
from wheelgate.core.names import SDIST_SUFFIXES, SUFFIXES, NormalizedName, version_of
from wheelgate.core.times import cutoff
from wheelgate.formats.targets import Target
from wheelgate.overlay.policy import published_at

MAX_VIEW = 200
EXAMPLES = "for/3.12-linux, at/2026-10-01 or at/2026-10-01T12:00:00Z/for/3.12-macos-aarch64"
_VIEW = re.compile(r"(?:at/(?P<at>[^/]*)/)?(?:for/(?P<target>[^/]*)/)?")
_BUILT = tuple(suffix for suffix in SUFFIXES if suffix not in SDIST_SUFFIXES)


class View(NamedTuple):
    """What a page is narrowed to. All spellings of one view are equal."""

    until: float | None
    target: Target | None

    @classmethod
    def parse(cls, text: str) -> "View":
        """From the part of a URL before `/simple/`."""
        try:
            if len(text) > MAX_VIEW:
                raise Invalid(f"A view has at most {MAX_VIEW} characters")
            parts = _VIEW.fullmatch(f"{text}/")
            if parts is None:
                raise Invalid("A view has at/ or for/ once each, and at/ comes first")
            at, target = parts["at"], parts["target"]
            return cls(
                None if at is None else _until(at), None if target is None else Target.parse(target)
            )
        except Invalid as error:
            raise Invalid(f"{error}. Examples of views: {EXAMPLES}") from error

    def narrow(self, page: Page) -> Page:
        """The page with fewer files, in the same order, and only the versions that they have."""
        files = page.files
        # The date first: a wheel that came later must not displace its release's sdist.
        if self.until is not None:
            files = [file for file in yielding(files) if published_at(file) <= self.until]
        if self.target is not None:
            files = _for_target(files, page.name, self.target)
        return replace(page, files=files, versions=None)


def _until(text: str) -> float:
    try:
        return cutoff(text)
    except ValueError as error:
        raise Invalid(f"{text!r} is not a date or a time") from error


def _for_target(files: list[File], project: NormalizedName, target: Target) -> list[File]:
    """The files that pip could choose on some machine that the target stands for."""
    by_tags: dict[tuple[str, ...], tuple[bool, bool]] = {}
    common_wheels: defaultdict[str, list[File]] = defaultdict(list)
    usable = []
    for file in yielding(files):
        name = file.filename
        if name.endswith(".whl"):
            tags = tuple(name.split("-")[2:][-3:])
            if tags not in by_tags:
                by_tags[tags] = target.fits(name), target.always_fits(name)
            fits, always_fits = by_tags[tags]
            if fits and target.runs(file.requires_python):
                usable.append(file)
                if always_fits:
                    common_wheels[version_of(name, project)].append(file)
        elif not name.endswith(_BUILT) and target.runs(file.requires_python):
            usable.append(file)

    covered: dict[tuple[str, bool], frozenset[int]] = {}

    def is_displaced(sdist: File) -> bool:
        """Whether pip prefers a wheel of its release under each Python that could build it."""
        key = version, is_yanked = version_of(sdist.filename, project), bool(sdist.yanked)
        if key not in covered:
            # One wheel for each Requires-Python is enough, which spares parsing every name.
            found: set[str | None] = set()
            for wheel in yielding(common_wheels.get(version, ())):
                is_useful = wheel.requires_python not in found and (is_yanked or not wheel.yanked)
                if is_useful and _is_valid(wheel.filename, project):
                    found.add(wheel.requires_python)
            covered[key] = frozenset().union(*map(target.patches, found))
        return target.patches(sdist.requires_python) <= covered[key]

    return [f for f in yielding(usable) if f.filename.endswith(".whl") or not is_displaced(f)]


def _is_valid(filename: str, project: NormalizedName) -> bool:
    """pip passes over a wheel with a malformed version or build tag, or another project's name."""
    try:
        return str(parse_wheel_filename(filename)[0]) == project
    except ValueError:
        return False
