"""What a pyproject.toml or an sdist declares, read without running any of it."""

import configparser
import re
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from msgspec import Struct, field

from config.units import MIB
from protocol.archives import DAMAGE, MAX_INFLATION, MAX_MEMBERS, BoundedHeader, read_metadata
from protocol.core_metadata import parse_fields
from protocol.errors import Invalid
from protocol.lock_files import parse_toml
from protocol.names import fold, version_order
from protocol.requirements import Wants, add_requirement, parse_requirement

MAX_DECLARATION = MIB
DEFAULT_BUILD = ["setuptools>=40.8.0", "wheel"]
_WANTED = re.compile(
    r"(?:\./)?[^/]+/(?:(pyproject\.toml|setup\.py|setup\.cfg)"
    r"|(?:(?:src|lib)/)?[^/]+\.egg-info/(requires\.txt))"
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


class _Tools(Struct):
    uv: _Uv = field(default_factory=_Uv)


class Pyproject(Struct, rename="kebab"):
    build_system: _BuildSystem = field(default_factory=_BuildSystem)
    project: _Project | None = None
    dependency_groups: dict[str, list[str | dict[str, str]]] = {}
    tool: _Tools = field(default_factory=_Tools)

    def build_requirements(self, is_editable: bool = False) -> list[str]:
        more = _ASKED_FOR_WHEN_EDITABLE.get(self.build_system.build_backend, [])
        return [*self.build_system.requires, *(more if is_editable else ())]

    def wants(self) -> Wants:
        """Its dependencies, with every extra and group."""
        project, wants = self.project or _Project(), Wants()
        is_bare = self.project is None and not self.dependency_groups
        if is_bare or {"dependencies", "optional-dependencies"} & set(project.dynamic):
            wants.unreachable.append(
                "its dependencies are not all listed under [project]; prefetch its lock file"
            )
        base = self._add(wants, project.dependencies)
        groups = [*project.optional_dependencies.values(), self.tool.uv.dev_dependencies]
        for group in self.dependency_groups.values():
            groups.append([each for each in group if isinstance(each, str)])
        wants.alternatives = [base + self._add(wants, group) for group in groups if group]
        wants.constraints = [
            str(parse_requirement(c)) for c in self.tool.uv.constraint_dependencies
        ]
        return wants

    def _add(self, wants: Wants, texts: list[str]) -> list[str]:
        before = len(wants.requirements)
        sources = {fold(name): source for name, source in self.tool.uv.sources.items()}
        for text in texts:
            name = fold(parse_requirement(text).name)
            source = sources.get(name, [])
            if any("index" not in s for s in (source if isinstance(source, list) else [source])):
                wants.unreachable.append(f"{name} has a source of its own; prefetch uv.lock")
            elif self.project is None or name != fold(self.project.name):
                add_requirement(wants, text)
        return wants.requirements[before:]


def parse_pyproject(text: str) -> Pyproject:
    return parse_toml(text, Pyproject, "pyproject.toml")


class Sdist(Struct):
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
    if filename.lower().endswith(".zip"):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                is_bounded = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
                if is_bounded and (match := _WANTED.fullmatch(entry.filename)):
                    with zipped.open(entry) as stream:
                        yield match[1] or match[2], stream.read(MAX_DECLARATION)
        return
    budget = 64 * MIB + archive.seek(0, 2) * MAX_INFLATION
    archive.seek(0)
    with tarfile.open(fileobj=archive, tarinfo=BoundedHeader) as tarred:
        for number, member in enumerate(iter(tarred.next, None)):
            tarred.members.clear()  # type: ignore[attr-defined]
            if number > MAX_MEMBERS or member.offset_data + member.size > budget:
                raise Invalid("it has too many members, or inflates too far")
            match = _WANTED.fullmatch(member.name)
            if match and member.isreg() and (held := tarred.extractfile(member)):
                yield match[1] or match[2], held.read(MAX_DECLARATION)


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
