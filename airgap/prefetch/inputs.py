"""Reading the files that name what to prefetch."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from wheelgate.config.text import read_text
from wheelgate.core.errors import Invalid, WheelgateError
from wheelgate.core.names import printable
from wheelgate.core.units import MIB, Size
from wheelgate.formats.conda import left_out, parse_environment
from wheelgate.formats.lock_files import Lock, is_lock, parse_lock
from wheelgate.formats.lock_files.pdm import PdmLock
from wheelgate.formats.lock_files.pylock import Pylock
from wheelgate.formats.lock_files.uv import UvLock
from wheelgate.formats.requirements import (
    LocalProject,
    Pin,
    RequirementSet,
    add_requirement,
    allow_several_versions,
    redact_variables,
)
from wheelgate.formats.scripts import OPENING, parse_script
from wheelgate.formats.selection import Selection
from wheelgate.formats.setup_cfg import listed, parse_setup_cfg
from wheelgate.formats.source_trees import (
    Project,
    Pyproject,
    parse_pyproject,
    setup_requires,
)
from wheelgate.formats.targets import Target
from wheelgate.store.blobs.copying import file_errors

MAX_INPUT = Size(64 * MIB)
MAX_DECLARATION = Size(MIB)
"""For a setup.cfg or an environment.yml, which people write."""
MAX_INCLUDED = 1000
UNDERSTOOD = (
    "prefetch reads uv.lock, poetry.lock, pdm.lock, Pipfile.lock, pixi.lock, pylock.toml, "
    "pyproject.toml, setup.cfg, environment.yml, requirements files, scripts with a "
    f"`{OPENING}` block, and a directory that has any of them"
)
_YAML = (".yml", ".yaml")
_NOT_INPUTS = re.compile(r"pipfile|pixi\.toml|setup\.py|.*\.(json|ini|md|rst|ipynb|whl|zip|gz)")
_FOUND_LOCKS = re.compile(r"(uv|poetry|pdm|pipfile|pixi)\.lock|pylock(\..+)?\.toml|.+\.py\.lock")
_PROJECT_LOCKS = re.compile(r"(uv|poetry|pdm)\.lock|pylock\.toml")
_PROJECT_FILES = ("pyproject.toml", "setup.py")
_KNOWN = re.compile(
    rf"{_FOUND_LOCKS.pattern}|pyproject\.toml|setup\.cfg|environment\.ya?ml|.*\.(txt|in)"
)
_FOUND_LISTS = re.compile(r"(.+[-_.])?requirements.*\.(txt|lock)|environment.*\.ya?ml")


class TargetRequirements(Struct):
    """What one input file requires for one target."""

    label: str
    pins: list[Pin] = field(default_factory=list)
    unlocked: list[RequirementSet] = field(default_factory=list)
    """Each is resolved by itself, as a build has an environment of its own."""
    variables: dict[str, str] = field(default_factory=dict)
    """Those that the file used, whose values must not be printed."""
    builds: list[RequirementSet] = field(default_factory=list)
    """Those of `unlocked` that are build requirements."""
    requires_python: str = ""
    releases: list[Pin] = field(default_factory=list)
    """All that a lock holds, for any platform."""


class Input(NamedTuple):
    """One input file, and what it requires for each target."""

    name: str
    """As a person would name it, with no more of its path than its folder: `shop/uv.lock`."""
    needs: list[TargetRequirements]


@contextmanager
def _errors_naming(path: Path | str) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise Invalid(f"{path}: {error}") from error


def _check_size(path: Path) -> None:
    limit = MAX_DECLARATION if path.suffix.lower() in (".cfg", *_YAML) else MAX_INPUT
    if path.is_file() and path.stat().st_size > limit:
        raise Invalid(f"{path} is larger than {limit}")


def _read(path: Path) -> str:
    _check_size(path)
    text = read_text(path)
    if "\0" in text:
        raise Invalid(f"{path} is not UTF-8; it may be UTF-16, so save it as UTF-8")
    return text


def read_requirements(path: Path, targets: list[Target]) -> list[TargetRequirements]:
    """Read a file's or a directory's requirements for each target, with every extra and group."""
    first, *others = read_inputs(path, targets, Selection())
    return [
        replace(
            each[0],
            pins=[pin for needs in each for pin in needs.pins],
            unlocked=[part for needs in each for part in needs.unlocked],
            builds=[part for needs in each for part in needs.builds],
            releases=[pin for needs in each for pin in needs.releases],
            variables={name: value for needs in each for name, value in needs.variables.items()},
        )
        for each in zip(first.needs, *(other.needs for other in others), strict=True)
    ]


def read_inputs(path: Path, targets: list[Target], selection: Selection) -> list[Input]:
    """Read a file, or the inputs of the project in a directory."""
    if not path.is_dir():
        return [Input(_name(path, path.parent), _read_file(path, targets, selection))]
    inputs = [Input(_name(f, path), _read_file(f, targets, selection)) for f in _find(path)]
    if project := next((f for n in _PROJECT_FILES if (f := path / n).is_file()), None):
        build = _build_requirements(path, LocalProject(".", is_editable=True))
        if not _has_lock(path) and not _declaration(path):
            unknown = "only a build can tell its dependencies"
            (build.notes if inputs else build.unreachable).append(unknown)
        needs = TargetRequirements(str(project), unlocked=[build], builds=[build])
        inputs.append(Input(_name(project, path), [needs] * len(targets)))
    if not inputs:
        raise Invalid(f"{path} has no input; {UNDERSTOOD}")
    return inputs


def _name(file: Path, folder: Path) -> str:
    return printable(Path(folder.resolve().name, file.relative_to(folder)).as_posix())


def _files(folder: Path) -> list[Path]:
    with file_errors("read", folder):
        return sorted(filter(Path.is_file, folder.iterdir())) if folder.is_dir() else []


def _has_lock(folder: Path) -> bool:
    """Whether a lock stands for its pyproject.toml. Pipenv's and pixi's have other manifests."""
    return any(_PROJECT_LOCKS.fullmatch(file.name.lower()) for file in _files(folder))


def _find(folder: Path) -> list[Path]:
    found = []
    for file in _files(folder):
        name = file.name.lower()
        if _FOUND_LOCKS.fullmatch(name) or _FOUND_LISTS.fullmatch(name) or _is_script(file):
            found.append(file)
    found += [file for file in _files(folder / "requirements") if file.suffix.lower() == ".txt"]
    if not _has_lock(folder) and (declaration := _declaration(folder)):
        found.append(declaration)
    return found


def _is_script(file: Path) -> bool:
    if file.suffix.lower() != ".py" or file.with_name(f"{file.name}.lock").is_file():
        return False
    with file_errors("read", file), file.open(encoding="utf-8-sig", errors="replace") as lines:
        return any(line.rstrip() == OPENING for line in lines)


def _declaration(folder: Path) -> Path | None:
    """The file in which a project lists its dependencies, if it does."""
    pyproject, setup = folder / "pyproject.toml", folder / "setup.cfg"
    parsed = _project(pyproject) if pyproject.is_file() else Pyproject()
    with _errors_naming(pyproject):
        if parsed.project is not None and parsed.lists_dependencies():
            return pyproject
    if setup.is_file() and _project(setup).lists_dependencies():
        return setup
    return pyproject if parsed.lists_dependencies() else None


def _project(path: Path) -> Pyproject:
    """A pyproject.toml, or the one that a setup.cfg or a script amounts to."""

    def read(name: str) -> str:
        return _read(path.parent / name)

    text = _read(path)
    with _errors_naming(path):
        if path.suffix.lower() == ".toml":
            return parse_pyproject(text).with_files(read)
        if path.suffix.lower() != ".cfg":
            return parse_script(text)
        setup = parse_setup_cfg(text)
        # With no such list, it may be in setup.py.
        is_dynamic = setup.install_requires is None and (
            not setup.name or _passes_requirements(path.with_name("setup.py"))
        )
        project = Project(
            setup.name,
            setup.python_requires,
            listed(setup.install_requires or "", read),
            {name: listed(value, read) for name, value in setup.extras_require.items()},
            ["dependencies"] if is_dynamic else [],
        )
        return Pyproject(project=project)


def _passes_requirements(setup_py: Path) -> bool:
    _check_size(setup_py)
    with file_errors("read", setup_py):
        return setup_py.is_file() and b"install_requires" in setup_py.read_bytes()


def _read_file(path: Path, targets: list[Target], selection: Selection) -> list[TargetRequirements]:
    """Its name says what kind it is."""
    name = path.name.lower()
    if _NOT_INPUTS.fullmatch(name):
        raise Invalid(f"{path} is not a kind of file that lists requirements; {UNDERSTOOD}")
    try:
        if is_lock(name):
            return _read_lock(path, targets, selection)
        is_project = name.endswith((".toml", ".cfg", ".py"))
        needs = _from_project(path, selection) if is_project else _from_list(path)
    except Invalid as error:
        if _KNOWN.fullmatch(name):
            raise
        raise Invalid(f"{error}. {UNDERSTOOD}") from None
    unfit = [RequirementSet(unreachable=[f"it is for Python {needs.requires_python}"])]
    return [
        needs if target.runs(needs.requires_python) else replace(needs, unlocked=unfit, builds=[])
        for target in targets
    ]


def _from_project(path: Path, selection: Selection) -> TargetRequirements:
    project, suffix = _project(path), path.suffix.lower()
    builds = []
    if suffix == ".cfg":
        builds = [_build_requirements(path.parent, LocalProject(".", is_editable=True))]
    with _errors_naming(path):
        if suffix == ".toml":
            if "pyproject" not in path.name.lower() and project == Pyproject():
                raise Invalid("it has none of the tables of a pyproject.toml")
            builds = [build_requirement_set(project.build_requirements(True))]
        return TargetRequirements(
            str(path),
            unlocked=[project.requirement_set(selection), *builds],
            builds=builds,
            requires_python=project.requires_python(),
        )


def _from_list(path: Path) -> TargetRequirements:
    """A requirements file, or the pip list of a conda environment."""
    needs, lines, notes = TargetRequirements(str(path)), None, []
    if path.suffix.lower() in _YAML:
        text = _read(path)
        with _errors_naming(path):
            environment = parse_environment(text)
        lines, notes = environment.pip_lines(), left_out(environment.conda_packages())
        needs.requires_python = environment.requires_python()
    try:
        needs.unlocked = _from_requirements(path, needs.variables, lines)
    except WheelgateError as error:
        raise Invalid(redact_variables(str(error), needs.variables)) from None
    needs.unlocked[0].notes += notes
    needs.builds = needs.unlocked[1:]
    return needs


def build_requirement_set(requirements: list[str]) -> RequirementSet:
    requirement_set = RequirementSet()
    for text in requirements:
        add_requirement(requirement_set, text)
    return requirement_set


def _read_lock(path: Path, targets: list[Target], selection: Selection) -> list[TargetRequirements]:
    text = _read(path)
    with _errors_naming(path):
        lock = parse_lock(path.name, text)
        releases = lock.releases()
    if isinstance(lock, PdmLock) and (file := path.with_name("pyproject.toml")).is_file():
        lock.extras = list((_project(file).project or Project()).optional_dependencies)
    python = lock.requires_python if isinstance(lock, UvLock | Pylock) else ""
    whole = TargetRequirements(str(path), requires_python=python, releases=releases)
    return [_from_lock(path, lock, target, selection, whole) for target in targets]


def _from_lock(
    path: Path, lock: Lock, target: Target, selection: Selection, whole: TargetRequirements
) -> TargetRequirements:
    with _errors_naming(path):
        locked = lock.select(target, selection)
    builds = [_build_requirements(path.parent, folder) for folder in locked.folders]
    said = RequirementSet(unreachable=locked.unreachable, notes=locked.notes)
    return replace(whole, pins=locked.pins, unlocked=[said, *builds], builds=builds)


def _build_requirements(base: Path, folder: LocalProject) -> RequirementSet:
    file = base / folder.path / "pyproject.toml"
    setup = file.with_name("setup.cfg")
    if not any(each.is_file() for each in (file, setup, file.with_name("setup.py"))):
        return RequirementSet(
            notes=[f"{file} is not there, so that project's build requirements are unknown"]
        )
    text = _read(file) if file.is_file() else ""
    more = setup_requires(_read(setup)) if setup.is_file() else []
    with _errors_naming(file):
        declared = parse_pyproject(text).build_requirements(folder.is_editable)
        return build_requirement_set([*declared, *more])


def _from_requirements(
    first: Path, variables: dict[str, str], pip_list: list[str] | None
) -> list[RequirementSet]:
    """Adds to `variables` those that it expands. `pip_list` stands in for the file's text."""
    # Late, since only this kind of input needs its library.
    from wheelgate.formats.requirement_files import parse_requirements

    whole, builds = RequirementSet(), []
    waiting, seen = [(first, False)], set()
    while waiting:
        path, constrains = waiting.pop()
        if (path.resolve(), constrains) in seen:
            continue
        seen.add((path.resolve(), constrains))
        if len(seen) > MAX_INCLUDED:
            raise Invalid(f"{first} includes more than {MAX_INCLUDED} files")
        if path is first and pip_list is not None:
            data, place = "\n".join(pip_list).encode(), f"{path}, in its pip list"
        else:
            _check_size(path)
            with file_errors("read", path):
                data, place = path.read_bytes(), str(path)
        with _errors_naming(place):
            parsed = parse_requirements(data, os.environ)
        variables |= parsed.variables
        _merge(whole, parsed.requirement_set, constrains)
        waiting += [(path.parent / name, is_constraint) for name, is_constraint in parsed.included]
        for folder in parsed.folders:
            # Unlike -r, pip takes these from the working directory.
            # conda runs pip in the folder of its file.
            is_here = pip_list is None and Path(folder.path, "pyproject.toml").is_file()
            base = Path() if is_here else path.parent
            _merge(whole, _dependencies(base / folder.path), constrains)
            builds.append(_build_requirements(base, folder))
    if not (whole.requirements or whole.unreachable or builds):
        whole.notes.append("it lists no requirements")
    allow_several_versions(whole)
    return [whole, *builds]


def _dependencies(folder: Path) -> RequirementSet:
    file = _declaration(folder) or folder / "pyproject.toml"
    if not file.is_file():
        return RequirementSet(
            unreachable=[f"{folder} has no pyproject.toml or setup.cfg that lists its dependencies"]
        )
    project = _project(file)
    with _errors_naming(file):
        requirement_set = project.requirement_set()
    requirement_set.alternatives = []
    return requirement_set


def _merge(whole: RequirementSet, part: RequirementSet, constrains: bool) -> None:
    (whole.constraints if constrains else whole.requirements).extend(part.requirements)
    for key, hashes in part.hashes.items():
        whole.hashes[key] = whole.hashes.get(key, frozenset()) | hashes
    whole.constraints += part.constraints
    whole.alternatives += part.alternatives
    whole.prereleases |= part.prereleases
    whole.unreachable += part.unreachable
    whole.notes += part.notes
