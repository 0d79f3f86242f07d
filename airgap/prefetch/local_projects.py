"""Reading what a project on disk declares: its dependencies, and what builds it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wheelgate.config.text import read_text
from wheelgate.core.errors import Invalid
from wheelgate.core.units import MIB, Size
from wheelgate.formats.requirements import (
    LocalProject,
    RequirementSet,
    add_requirement,
)
from wheelgate.formats.scripts import parse_script
from wheelgate.formats.setup_cfg import listed, parse_setup_cfg
from wheelgate.formats.source_trees import (
    Project,
    Pyproject,
    parse_pyproject,
    setup_requires,
)
from wheelgate.store.blobs.copying import file_errors

MAX_INPUT = Size(64 * MIB)
MAX_DECLARATION = Size(MIB)
"""For a setup.cfg or an environment.yml, which people write."""
YAML = (".yml", ".yaml")


@contextmanager
def errors_naming(path: Path | str) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise Invalid(f"{path}: {error}") from error


def check_size(path: Path) -> None:
    limit = MAX_DECLARATION if path.suffix.lower() in (".cfg", *YAML) else MAX_INPUT
    if path.is_file() and path.stat().st_size > limit:
        raise Invalid(f"{path} is larger than {limit}")


def read_input(path: Path) -> str:
    check_size(path)
    text = read_text(path)
    if "\0" in text:
        raise Invalid(f"{path} is not UTF-8; it may be UTF-16, so save it as UTF-8")
    return text


def declaration(folder: Path) -> Path | None:
    """The file in which a project lists its dependencies, if it does."""
    pyproject, setup = folder / "pyproject.toml", folder / "setup.cfg"
    parsed = read_project(pyproject) if pyproject.is_file() else Pyproject()
    with errors_naming(pyproject):
        if parsed.project is not None and parsed.lists_dependencies():
            return pyproject
    if setup.is_file() and read_project(setup).lists_dependencies():
        return setup
    return pyproject if parsed.lists_dependencies() else None


def read_project(path: Path) -> Pyproject:
    """A pyproject.toml, or the one that a setup.cfg or a script amounts to."""

    def read(name: str) -> str:
        return read_input(path.parent / name)

    text = read_input(path)
    with errors_naming(path):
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
    check_size(setup_py)
    with file_errors("read", setup_py):
        return setup_py.is_file() and b"install_requires" in setup_py.read_bytes()


def build_requirement_set(requirements: list[str]) -> RequirementSet:
    requirement_set = RequirementSet()
    for text in requirements:
        add_requirement(requirement_set, text)
    return requirement_set


def build_requirements(base: Path, folder: LocalProject) -> RequirementSet:
    file = base / folder.path / "pyproject.toml"
    setup = file.with_name("setup.cfg")
    if not any(each.is_file() for each in (file, setup, file.with_name("setup.py"))):
        return RequirementSet(
            notes=[f"{file} is not there, so that project's build requirements are unknown"]
        )
    text = read_input(file) if file.is_file() else ""
    more = setup_requires(read_input(setup)) if setup.is_file() else []
    with errors_naming(file):
        declared = parse_pyproject(text).build_requirements(folder.is_editable)
        return build_requirement_set([*declared, *more])
