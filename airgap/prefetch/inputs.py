"""Reading the files that name what to prefetch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct, field

from wheelgate.config.text import read_text
from wheelgate.core.errors import Invalid, WheelgateError
from wheelgate.core.units import MIB, Size
from wheelgate.formats.lock_files import Lock, is_lock, parse_lock
from wheelgate.formats.requirements import (
    LocalProject,
    Pin,
    RequirementSet,
    add_requirement,
    redact_variables,
)
from wheelgate.formats.source_trees import DEFAULT_BUILD, parse_pyproject
from wheelgate.formats.targets import Target
from wheelgate.store.blobs.copying import file_errors

MAX_INPUT = Size(64 * MIB)
MAX_INCLUDED = 1000


class TargetRequirements(Struct):
    """What one input file requires for one target."""

    label: str
    pins: list[Pin] = field(default_factory=list)
    unlocked: list[RequirementSet] = field(default_factory=list)
    """Each is resolved by itself, as a build has an environment of its own."""
    variables: dict[str, str] = field(default_factory=dict)
    """Those that the file used, whose values must not be printed."""


@contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise Invalid(f"{path}: {error}") from error


def _check_size(path: Path) -> None:
    if path.is_file() and path.stat().st_size > MAX_INPUT:
        raise Invalid(f"{path} is larger than {MAX_INPUT}")


def _read(path: Path) -> str:
    _check_size(path)
    text = read_text(path)
    if "\0" in text:
        raise Invalid(f"{path} is not UTF-8; it may be UTF-16, so save it as UTF-8")
    return text


def read_requirements(path: Path, targets: list[Target]) -> list[TargetRequirements]:
    """Read a file's requirements for each target. Its name says what kind it is."""
    if is_lock(path.name):
        text = _read(path)
        with _errors_naming(path):
            lock = parse_lock(path.name, text)
        return [_from_lock(path, lock, target) for target in targets]
    if path.suffix.lower() == ".toml":
        text = _read(path)
        with _errors_naming(path):
            pyproject = parse_pyproject(text)
            unlocked = [
                pyproject.requirement_set(),
                build_requirement_set(pyproject.build_requirements(True)),
            ]
            python = pyproject.requires_python()
        unfit = [RequirementSet(unreachable=[f"it is for Python {python}"])]
        return [
            TargetRequirements(str(path), unlocked=unlocked if t.runs(python) else unfit)
            for t in targets
        ]
    variables: dict[str, str] = {}
    try:
        unlocked = _from_requirements(path, variables)
    except WheelgateError as error:
        raise Invalid(redact_variables(str(error), variables)) from None
    return [TargetRequirements(str(path), unlocked=unlocked, variables=variables)] * len(targets)


def build_requirement_set(requirements: list[str]) -> RequirementSet:
    requirement_set = RequirementSet()
    for text in requirements:
        add_requirement(requirement_set, text)
    return requirement_set


def _from_lock(path: Path, lock: Lock, target: Target) -> TargetRequirements:
    with _errors_naming(path):
        locked = lock.select(target)
    builds = [_build_requirements(path.parent, folder) for folder in locked.folders]
    return TargetRequirements(
        str(path), locked.pins, [RequirementSet(unreachable=locked.unreachable), *builds]
    )


def _build_requirements(base: Path, folder: LocalProject) -> RequirementSet:
    file = base / folder.path / "pyproject.toml"
    if file.is_file():
        text = _read(file)
        with _errors_naming(file):
            return build_requirement_set(
                parse_pyproject(text).build_requirements(folder.is_editable)
            )
    if file.with_name("setup.py").is_file():
        return build_requirement_set(DEFAULT_BUILD)
    return RequirementSet(
        notes=[f"{file} is not there, so that project's build requirements are unknown"]
    )


def _from_requirements(first: Path, variables: dict[str, str]) -> list[RequirementSet]:
    """Adds to `variables` those that it expands."""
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
        _check_size(path)
        with file_errors("read", path):
            data = path.read_bytes()
        with _errors_naming(path):
            parsed = parse_requirements(data, os.environ)
        variables |= parsed.variables
        _merge(whole, parsed.requirement_set, constrains)
        waiting += [(path.parent / name, is_constraint) for name, is_constraint in parsed.included]
        for folder in parsed.folders:
            # Unlike -r, pip takes these from the working directory.
            base = Path() if Path(folder.path, "pyproject.toml").is_file() else path.parent
            _merge(whole, _dependencies(base / folder.path), constrains)
            builds.append(_build_requirements(base, folder))
    if not (whole.requirements or whole.unreachable or builds):
        whole.notes.append("it lists no requirements")
    return [whole, *builds]


def _dependencies(folder: Path) -> RequirementSet:
    file = folder / "pyproject.toml"
    if not file.is_file():
        return RequirementSet(
            unreachable=[f"{folder} has no pyproject.toml that lists its dependencies"]
        )
    text = _read(file)
    with _errors_naming(file):
        requirement_set = parse_pyproject(text).requirement_set()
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
