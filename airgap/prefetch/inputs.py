"""Reading the files that name what to prefetch."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from wheelgate.airgap.prefetch.local_projects import (
    YAML,
    build_requirement_set,
    build_requirements,
    check_size,
    declaration,
    errors_naming,
    read_input,
    read_project,
)
from wheelgate.core.errors import Invalid, WheelgateError
from wheelgate.core.names import printable
from wheelgate.formats.conda import left_out, parse_environment
from wheelgate.formats.lock_files import Lock, is_lock, parse_lock
from wheelgate.formats.lock_files.pdm import PdmLock
from wheelgate.formats.lock_files.pylock import Pylock
from wheelgate.formats.lock_files.uv import UvLock
from wheelgate.formats.requirements import (
    LocalProject,
    Pin,
    RequirementSet,
    allow_several_versions,
    redact_variables,
)
from wheelgate.formats.scripts import OPENING
from wheelgate.formats.selection import Selection
from wheelgate.formats.source_trees import (
    Project,
    Pyproject,
)
from wheelgate.formats.targets import Target
from wheelgate.store.blobs.copying import file_errors

MAX_INCLUDED = 1000
UNDERSTOOD = (
    "prefetch reads uv.lock, poetry.lock, pdm.lock, Pipfile.lock, pixi.lock, pylock.toml, "
    "pyproject.toml, setup.cfg, environment.yml, requirements files, scripts with a "
    f"`{OPENING}` block, and a directory that has any of them"
)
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
    project = next((file for n in _PROJECT_FILES if (file := path / n).is_file()), None)
    # uv's lock says whether the project is built, and so has asked for the back end already.
    if project and not (path / "uv.lock").is_file():
        build = build_requirements(path, LocalProject(".", is_editable=True))
        if not _has_lock(path) and not declaration(path):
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
    if not _has_lock(folder) and (declared := declaration(folder)):
        found.append(declared)
    return found


def _is_script(file: Path) -> bool:
    is_locked = file.with_name(f"{file.name}.lock").is_file()
    return file.suffix.lower() == ".py" and not is_locked and _has_block(file)


def _has_block(file: Path) -> bool:
    with file_errors("read", file), file.open(encoding="utf-8-sig", errors="replace") as lines:
        return any(line.rstrip() == OPENING for line in lines)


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
        if _KNOWN.fullmatch(name) or (name.endswith(".py") and _has_block(path)):
            raise
        raise Invalid(f"{error}. {UNDERSTOOD}") from None
    unfit = [RequirementSet(unreachable=[f"it is for Python {needs.requires_python}"])]
    return [
        needs if target.runs(needs.requires_python) else replace(needs, unlocked=unfit, builds=[])
        for target in targets
    ]


def _from_project(path: Path, selection: Selection) -> TargetRequirements:
    project, suffix = read_project(path), path.suffix.lower()
    builds = []
    if suffix == ".cfg":
        builds = [build_requirements(path.parent, LocalProject(".", is_editable=True))]
    with errors_naming(path):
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
    if path.suffix.lower() in YAML:
        text = read_input(path)
        with errors_naming(path):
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


def _read_lock(path: Path, targets: list[Target], selection: Selection) -> list[TargetRequirements]:
    text = read_input(path)
    with errors_naming(path):
        lock = parse_lock(path.name, text)
        releases = lock.releases()
    if isinstance(lock, PdmLock) and (file := path.with_name("pyproject.toml")).is_file():
        lock.extras = list((read_project(file).project or Project()).optional_dependencies)
    python = lock.requires_python if isinstance(lock, UvLock | Pylock) else ""
    whole = TargetRequirements(str(path), requires_python=python, releases=releases)
    return [_from_lock(path, lock, target, selection, whole) for target in targets]


def _from_lock(
    path: Path, lock: Lock, target: Target, selection: Selection, whole: TargetRequirements
) -> TargetRequirements:
    with errors_naming(path):
        locked = lock.select(target, selection)
    builds = [build_requirements(path.parent, folder) for folder in locked.folders]
    said = RequirementSet(unreachable=locked.unreachable, notes=locked.notes)
    return replace(whole, pins=locked.pins, unlocked=[said, *builds], builds=builds)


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
            check_size(path)
            with file_errors("read", path):
                data, place = path.read_bytes(), str(path)
        with errors_naming(place):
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
            builds.append(build_requirements(base, folder))
    if not (whole.requirements or whole.unreachable or builds):
        whole.notes.append("it lists no requirements")
    allow_several_versions(whole)
    return [whole, *builds]


def _dependencies(folder: Path) -> RequirementSet:
    file = declaration(folder) or folder / "pyproject.toml"
    if not file.is_file():
        return RequirementSet(
            unreachable=[f"{folder} has no pyproject.toml or setup.cfg that lists its dependencies"]
        )
    project = read_project(file)
    with errors_naming(file):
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
