"""What a pyproject.toml or an sdist declares, read without running any of it."""

import configparser
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import msgspec
from msgspec import Struct, field

from wheelgate.core.errors import Invalid
from wheelgate.core.names import fold, version_order
from wheelgate.core.units import MIB
from wheelgate.formats.archives import DAMAGE, open_members, read_metadata
from wheelgate.formats.core_metadata import parse_fields
from wheelgate.formats.lock_files import parse_toml
from wheelgate.formats.poetry import Poetry
from wheelgate.formats.requirements import (
    RequirementSet,
    add_requirement,
    is_location,
    parse_requirement,
    unreachable_reason,
)

MAX_DECLARATION = MIB
DEFAULT_BUILD = ["setuptools>=40.8.0", "wheel"]
_WANTED = re.compile(
    r"(?:\./)?[^/]+/(?:(pyproject\.toml|setup\.py|setup\.cfg)"
    r"|(?:(?:src|lib)/)?[^/]+\.egg-info/(requires\.txt))"
)
_LISTS_REQUIREMENTS = re.compile(r"(.*[-_])?(dependencies|deps)|requires(-extra)?|overrides")
_READ = re.compile(
    r"tool\.(poetry\.(group\..+\.|dev-)?dependencies"
    r"|(uv|pdm|rye)\.dev-dependencies|uv\.constraint-dependencies)"
)
_ASKED_FOR_WHEN_EDITABLE = {"hatchling.build": ["editables~=0.3"], "pdm.backend": ["editables"]}


class _BuildSystem(Struct, rename="kebab"):
    requires: list[str] = field(default_factory=DEFAULT_BUILD.copy)
    build_backend: str = ""


class _Project(Struct, rename="kebab"):
    name: str = ""
    requires_python: str = ""
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    dynamic: list[str] = []


class _Uv(Struct, rename="kebab"):
    sources: dict[str, dict[str, Any] | list[dict[str, Any]]] = {}
    dev_dependencies: list[str] = []
    constraint_dependencies: list[str] = []


class _Pdm(Struct, rename="kebab"):
    dev_dependencies: dict[str, list[str]] = {}


class _Rye(Struct, rename="kebab"):
    dev_dependencies: list[str] = []


class _Tools(Struct):
    uv: _Uv = field(default_factory=_Uv)
    pdm: _Pdm = field(default_factory=_Pdm)
    rye: _Rye = field(default_factory=_Rye)
    poetry: Poetry = field(default_factory=Poetry)


class Pyproject(Struct, rename="kebab"):
    """A pyproject.toml file."""

    build_system: _BuildSystem = field(default_factory=_BuildSystem)
    project: _Project | None = None
    dependency_groups: dict[str, list[str | dict[str, str]]] = {}
    tool: dict[str, Any] = {}
    """Checked only when it is used: an sdist builds whatever other tools' tables hold."""

    def build_requirements(self, is_editable: bool = False) -> list[str]:
        more = _ASKED_FOR_WHEN_EDITABLE.get(self.build_system.build_backend, [])
        return [*self.build_system.requires, *(more if is_editable else ())]

    def requires_python(self) -> str:
        poetry, stated = self._tools().poetry, self.project and self.project.requires_python
        return stated or (poetry.requires_python() if "python" in poetry.dependencies else "")

    def requirement_set(self) -> RequirementSet:
        """Its dependencies, with every extra and group."""
        project, tools, requirement_set = (
            self.project or _Project(),
            self._tools(),
            RequirementSet(),
        )
        main, groups = tools.poetry.requirements(requirement_set)
        is_poetry = bool(tools.poetry.dependencies or tools.poetry.group)
        is_bare = self.project is None and not self.dependency_groups and not is_poetry
        is_dynamic = {"dependencies", "optional-dependencies"} & set(project.dynamic)
        if is_bare or (is_dynamic and not tools.poetry.dependencies):
            requirement_set.unreachable.append(
                "its dependencies are not all listed under [project]; prefetch its lock file"
            )
        # Poetry's table can give a source to a dependency that is listed under [project].
        sourced = tools.poetry.own_sources()
        listed = [t for t in project.dependencies if not sourced or _name_in(t) not in sourced]
        base = self._add(requirement_set, tools, [*listed, *main])
        groups += [*project.optional_dependencies.values(), *tools.pdm.dev_dependencies.values()]
        groups += [tools.uv.dev_dependencies, tools.rye.dev_dependencies]
        for group in self.dependency_groups.values():
            groups.append([each for each in group if isinstance(each, str)])
        requirement_set.alternatives = [
            base + self._add(requirement_set, tools, group) for group in groups if group
        ]
        requirement_set.constraints = [
            str(parse_requirement(c)) for c in tools.uv.constraint_dependencies
        ]
        requirement_set.notes += [f"{key} is not read" for key in _unread(self.tool)]
        return requirement_set

    def _tools(self) -> _Tools:
        try:
            return msgspec.convert(self.tool, _Tools)
        except ValueError as error:
            raise Invalid(f"its [tool] table is not valid: {error}") from error

    def _add(self, requirement_set: RequirementSet, tools: _Tools, texts: list[str]) -> list[str]:
        before = len(requirement_set.requirements)
        sources = {fold(name): source for name, source in tools.uv.sources.items()}
        own_name = fold((self.project and self.project.name) or tools.poetry.name)
        for text in texts:
            if text.startswith("-e ") or is_location(text):  # PDM and Rye allow these.
                requirement_set.unreachable.append(
                    unreachable_reason(text.removeprefix("-e ").strip())
                )
                continue
            name = _name_in(text)
            source = sources.get(name, [])
            if any("index" not in s for s in (source if isinstance(source, list) else [source])):
                requirement_set.unreachable.append(
                    f"{name} has a source of its own; prefetch uv.lock"
                )
            elif name != own_name:
                add_requirement(requirement_set, text)
        return requirement_set.requirements[before:]


def _name_in(requirement: str) -> str:
    return fold(parse_requirement(requirement).name)


def _unread(tools: dict[str, Any]) -> Iterator[str]:
    """The keys under [tool] that look like lists of requirements, and are not followed."""
    waiting = [("tool", tools)]
    for path, table in waiting:
        for key, value in table.items():
            place = f"{path}.{key}"
            if _LISTS_REQUIREMENTS.fullmatch(key) and not place.startswith("tool.mypy."):
                if value and isinstance(value, list | dict) and not _READ.fullmatch(place):
                    yield place
            elif isinstance(value, dict):
                waiting.append((place, value))


def parse_pyproject(text: str) -> Pyproject:
    return parse_toml(text, Pyproject, "pyproject.toml")


class Sdist(Struct):
    """The requirements that an sdist declares, and whether they are known to be complete."""

    requires: list[str]
    requires_python: str | None
    build_requires: list[str]
    requires_are_known: bool
    build_is_known: bool
    """False when its setup.py can ask for more as it runs."""


def read_sdist(archive: IO[bytes], filename: str) -> Sdist:
    fields = parse_fields(read_metadata(archive, filename) or b"")
    archive.seek(0)
    try:
        texts = {
            name: data.decode("utf-8-sig", "replace") for name, data in _files(archive, filename)
        }
        pyproject = parse_pyproject(texts.get("pyproject.toml", ""))
    except (*DAMAGE, Invalid) as error:
        raise Invalid(f"The build settings of {filename} cannot be read: {error}") from error
    # PEP 643: from 2.2 on, a field that is not marked as dynamic binds the wheel.
    is_known = version_order(fields.get("metadata_version", "1.0")) >= version_order("2.2")
    is_known &= "requires-dist" not in map(str.lower, fields.get("dynamic", []))
    requires = fields.get("requires_dist") or list(_egg_requires(texts.get("requires.txt", "")))
    if (project := pyproject.project) and "dependencies" not in project.dynamic:
        requires, is_known = requires or project.dependencies, True
    build = [*pyproject.build_requirements(), *_setup_requires(texts.get("setup.cfg", ""))]
    return Sdist(requires, fields.get("requires_python"), build, is_known, "setup.py" not in texts)


def _files(archive: IO[bytes], filename: str) -> Iterator[tuple[str, bytes]]:
    with open_members(archive, filename) as members:
        for member in members:
            if match := _WANTED.fullmatch(member.name):
                yield match[1] or match[2], member.read(MAX_DECLARATION)


def _egg_requires(text: str) -> Iterator[str]:
    """setuptools' record of the last build, in sections named `[extra:marker]`."""
    condition = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            parts = [marker and f"({marker})", extra and f'extra == "{extra}"']
            condition = " and ".join(filter(None, parts))
        else:
            yield f"{line}; {condition}" if condition else line


def _setup_requires(text: str) -> list[str]:
    parser = configparser.ConfigParser(
        interpolation=None, strict=False, inline_comment_prefixes="#"
    )
    with suppress(configparser.Error):
        parser.read_string(text)
        listed = parser.get("options", "setup_requires")
        # setuptools' rule: one to a line, or all on one line between semicolons.
        return [each for each in listed.split("\n" if "\n" in listed else ";") if each.strip()]
    return []
