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
from wheelgate.formats.requirements import Folder, Pin, Wants, add_requirement, conceal
from wheelgate.formats.source_trees import DEFAULT_BUILD, parse_pyproject
from wheelgate.formats.targets import Target
from wheelgate.store.blobs.copying import file_errors

MAX_INPUT = Size(64 * MIB)
MAX_INCLUDED = 1000


class Needs(Struct):
    """What one file asks of one target."""

    label: str
    pins: list[Pin] = field(default_factory=list)
    unlocked: list[Wants] = field(default_factory=list)
    """Each is resolved by itself, as a build has an environment of its own."""
    variables: dict[str, str] = field(default_factory=dict)
    """Those that the file used, whose values must not be printed."""


@contextmanager
def _naming(path: Path) -> Iterator[None]:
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


def read_needs(path: Path, targets: list[Target]) -> list[Needs]:
    """One for each target. The file's name says what kind it is."""
    if is_lock(path.name):
        text = _read(path)
        with _naming(path):
            lock = parse_lock(path.name, text)
        return [_from_lock(path, lock, target) for target in targets]
    if path.suffix.lower() == ".toml":
        text = _read(path)
        with _naming(path):
            pyproject = parse_pyproject(text)
            unlocked = [pyproject.wants(), build_wants(pyproject.build_requirements(True))]
            python = pyproject.requires_python()
        unfit = [Wants(unreachable=[f"it is for Python {python}"])]
        return [Needs(str(path), unlocked=unlocked if t.runs(python) else unfit) for t in targets]
    variables: dict[str, str] = {}
    try:
        unlocked = _from_requirements(path, variables)
    except WheelgateError as error:
        raise Invalid(conceal(str(error), variables)) from None
    return [Needs(str(path), unlocked=unlocked, variables=variables)] * len(targets)


def build_wants(requirements: list[str]) -> Wants:
    wants = Wants()
    for text in requirements:
        add_requirement(wants, text)
    return wants


def _from_lock(path: Path, lock: Lock, target: Target) -> Needs:
    with _naming(path):
        locked = lock.select(target)
    builds = [_building(path.parent, folder) for folder in locked.folders]
    return Needs(str(path), locked.pins, [Wants(unreachable=locked.unreachable), *builds])


def _building(base: Path, folder: Folder) -> Wants:
    file = base / folder.path / "pyproject.toml"
    if file.is_file():
        text = _read(file)
        with _naming(file):
            return build_wants(parse_pyproject(text).build_requirements(folder.is_editable))
    if file.with_name("setup.py").is_file():
        return build_wants(DEFAULT_BUILD)
    return Wants(notes=[f"{file} is not there, so that project's build requirements are unknown"])


def _from_requirements(first: Path, variables: dict[str, str]) -> list[Wants]:
    """Adds to `variables` those that it expands."""
    # Late, since only this kind of input needs its library.
    from wheelgate.formats.requirement_files import parse_requirements

    whole, builds = Wants(), []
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
        with _naming(path):
            parsed = parse_requirements(data, os.environ)
        variables |= parsed.variables
        _merge(whole, parsed.wants, constrains)
        waiting += [(path.parent / name, is_constraint) for name, is_constraint in parsed.included]
        for folder in parsed.folders:
            # Unlike -r, pip takes these from the working directory.
            base = Path() if Path(folder.path, "pyproject.toml").is_file() else path.parent
            _merge(whole, _dependencies(base / folder.path), constrains)
            builds.append(_building(base, folder))
    if not (whole.requirements or whole.unreachable or builds):
        whole.notes.append("it lists no requirements")
    return [whole, *builds]


def _dependencies(folder: Path) -> Wants:
    file = folder / "pyproject.toml"
    if not file.is_file():
        return Wants(unreachable=[f"{folder} has no pyproject.toml that lists its dependencies"])
    text = _read(file)
    with _naming(file):
        wants = parse_pyproject(text).wants()
    wants.alternatives = []
    return wants


def _merge(whole: Wants, part: Wants, constrains: bool) -> None:
    (whole.constraints if constrains else whole.requirements).extend(part.requirements)
    for key, hashes in part.hashes.items():
        whole.hashes[key] = whole.hashes.get(key, frozenset()) | hashes
    whole.constraints += part.constraints
    whole.alternatives += part.alternatives
    whole.prereleases |= part.prereleases
    whole.unreachable += part.unreachable
    whole.notes += part.notes
