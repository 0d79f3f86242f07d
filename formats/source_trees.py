"""What a pyproject.toml or an sdist declares, read without running any of it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from wheelgate.core.errors import Invalid
from wheelgate.core.names import fold, version_order
from wheelgate.core.units import MIB
from wheelgate.formats.archives import DAMAGE, open_members, read_metadata
from wheelgate.formats.core_metadata import parse_fields
from wheelgate.formats.lock_files.common import parse_toml
from wheelgate.formats.poetry import Poetry
from wheelgate.formats.requirements import (
    RequirementSet,
    add_requirement,
    is_location,
    parse_requirement,
    unreachable_reason,
)
from wheelgate.formats.selection import Selection
from wheelgate.formats.setup_cfg import listed, parse_setup_cfg

MAX_DECLARATION = MIB
DEFAULT_BUILD = ["setuptools>=40.8.0", "wheel"]
_WANTED = re.compile(
    r"(?:\./)?[^/]+/(?:(pyproject\.toml|setup\.py|setup\.cfg)"
    r"|(?:(?:src|lib)/)?[^/]+\.egg-info/(requires\.txt))"
)
_LISTS_REQUIREMENTS = re.compile(r"(.*[-_])?(dependencies|deps)|requires(-extra)?|overrides")
_READ = re.compile(
    r"tool\.(poetry\.(group\..+\.|dev-)?dependencies"
    r"|(uv|pdm|rye)\.dev-dependencies|uv\.constraint-dependencies"
    r"|setuptools\.dynamic\..+|hatch\.build\.(targets\.wheel\.)?(hooks\.[^.]+\.)?dependencies)"
)
_ASKED_FOR_WHEN_EDITABLE = {"hatchling.build": ["editables~=0.3"], "pdm.backend": ["editables"]}


class _BuildSystem(Struct, rename="kebab"):
    requires: list[str] = field(default_factory=DEFAULT_BUILD.copy)
    build_backend: str = ""


class Project(Struct, rename="kebab"):
    """The [project] table."""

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


class _Files(Struct):
    file: str | list[str]

    def requirements(self, read: Callable[[str], str]) -> list[str]:
        names = [self.file] if isinstance(self.file, str) else self.file
        return [text for name in names for text in listed(f"{read(name)}\n")]


class _Dynamic(Struct, rename="kebab"):
    dependencies: _Files | None = None
    optional_dependencies: dict[str, _Files] = {}


class _Setuptools(Struct):
    dynamic: _Dynamic = field(default_factory=_Dynamic)


class _Tools(Struct):
    setuptools: _Setuptools = field(default_factory=_Setuptools)
    uv: _Uv = field(default_factory=_Uv)
    pdm: _Pdm = field(default_factory=_Pdm)
    rye: _Rye = field(default_factory=_Rye)
    poetry: Poetry = field(default_factory=Poetry)


class Pyproject(Struct, rename="kebab"):
    """A pyproject.toml file."""

    build_system: _BuildSystem = field(default_factory=_BuildSystem)
    project: Project | None = None
    dependency_groups: dict[str, list[str | dict[str, str]]] = {}
    tool: dict[str, Any] = {}
    """Checked only when it is used: an sdist builds whatever other tools' tables hold."""

    def build_requirements(self, is_editable: bool = False) -> list[str]:
        more = _ASKED_FOR_WHEN_EDITABLE.get(self.build_system.build_backend, [])
        is_hatch = self.build_system.build_backend == "hatchling.build"
        hooks = _hatch_requirements(self.tool) if is_hatch else ()
        return [*self.build_system.requires, *(more if is_editable else ()), *hooks]

    def lists_dependencies(self) -> bool:
        """Whether all of them are here, and none is left for a build to tell."""
        poetry = self._tools().poetry
        if self.project is None:
            return bool(self.dependency_groups or poetry.dependencies or poetry.group)
        is_dynamic = {"dependencies", "optional-dependencies"} & set(self.project.dynamic)
        return not is_dynamic or bool(poetry.dependencies)

    def with_files(self, read: Callable[[str], str]) -> "Pyproject":
        """With the dynamic dependencies that setuptools would take from files."""
        dynamic, project = self._tools().setuptools.dynamic, self.project
        if project is None:
            return self
        known: dict[str, Any] = {}
        if dynamic.dependencies and "dependencies" in project.dynamic:
            known["dependencies"] = dynamic.dependencies.requirements(read)
        if dynamic.optional_dependencies and "optional-dependencies" in project.dynamic:
            extras = dynamic.optional_dependencies.items()
            known["optional_dependencies"] = {name: e.requirements(read) for name, e in extras}
        rest = [name for name in project.dynamic if name.replace("-", "_") not in known]
        return replace(self, project=replace(project, dynamic=rest, **known))

    def requires_python(self) -> str:
        poetry, stated = self._tools().poetry, self.project and self.project.requires_python
        return stated or (poetry.requires_python() if "python" in poetry.dependencies else "")

    def requirement_set(self, selection: Selection | None = None) -> RequirementSet:
        """Its dependencies, with the selected extras and groups."""
        selection = selection or Selection()
        project, tools, requirement_set = (
            self.project or Project(),
            self._tools(),
            RequirementSet(),
        )
        main, groups = tools.poetry.requirements(requirement_set, selection)
        if not self.lists_dependencies():
            requirement_set.unreachable.append(
                "its dependencies are not all listed there; prefetch its lock file"
            )
        # Poetry's table can give a source to a dependency that is listed under [project].
        sourced = tools.poetry.own_sources()
        own = [t for t in project.dependencies if not sourced or _name_in(t) not in sourced]
        base = self._add(requirement_set, tools, [*own, *main])
        groups += self._selected(project, tools, selection)
        requirement_set.alternatives = [
            base + self._add(requirement_set, tools, group) for group in groups if group
        ]
        requirement_set.constraints = [
            str(parse_requirement(c)) for c in tools.uv.constraint_dependencies
        ]
        requirement_set.notes += [f"{key} is not read" for key in _unread(self.tool)]
        return requirement_set

    def _selected(self, project: Project, tools: _Tools, selection: Selection) -> list[list[str]]:
        """The selected extras and groups, and those that they include."""
        tables: dict[tuple[str, str], list[str | dict[str, str]]] = defaultdict(list)
        for name, texts in project.optional_dependencies.items():
            tables["extra", fold(name)] += texts
        for groups in (self.dependency_groups, tools.pdm.dev_dependencies):
            for name, entries in groups.items():
                tables["group", fold(name)] += entries
        if dev := [*tools.uv.dev_dependencies, *tools.rye.dev_dependencies]:
            tables["group", "dev"] += dev
        choices = {"extra": selection.extras, "group": selection.groups}
        waiting = [key for key in tables if choices[key[0]].takes(key[1])]
        taken: dict[tuple[str, str], list[str]] = {}
        for key in waiting:
            if key in taken:
                continue
            taken[key] = []
            for entry in tables[key]:
                if isinstance(entry, dict):
                    waiting.append(("group", fold(entry.get("include-group", ""))))
                    continue
                taken[key].append(entry)
                if fold(entry.partition("[")[0].strip()) == fold(project.name):
                    waiting += [("extra", fold(e)) for e in sorted(parse_requirement(entry).extras)]
        return list(taken.values())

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


def _hatch_requirements(tools: dict[str, Any]) -> list[str]:
    """What hatchling asks for as it runs: the dependencies of its wheel builder and hooks."""

    def table(parent: object, *keys: str) -> dict[str, Any]:
        for key in keys:
            parent = parent.get(key) if isinstance(parent, dict) else None
        return parent if isinstance(parent, dict) else {}

    builders = [table(tools, "hatch", "build"), table(tools, "hatch", "build", "targets", "wheel")]
    hooks = [table(each, "hooks", name) for each in builders for name in table(each, "hooks")]
    lists = (each.get("dependencies") for each in (*builders, *hooks))
    return [str(text) for each in lists if isinstance(each, list) for text in each]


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
    build = [*pyproject.build_requirements(), *setup_requires(texts.get("setup.cfg", ""))]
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


def setup_requires(text: str) -> list[str]:
    """Those of a setup.cfg. One that cannot be read may belong to other tools, and has none."""
    with suppress(Invalid):
        return listed(parse_setup_cfg(text).setup_requires)
    return []
