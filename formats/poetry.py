"""Poetry's own dependency tables in pyproject.toml, as standard requirements."""

from typing import Any

from msgspec import Struct

from wheelgate.core.errors import Invalid
from wheelgate.core.names import fold
from wheelgate.formats.requirements import RequirementSet
from wheelgate.formats.selection import Selection

Table = dict[str, str | dict[str, Any] | list[dict[str, Any]]]
MAX_CONSTRAINT = 1000
"""poetry-core's time grows with the square of its length."""
_OWN_SOURCES = {"git", "path", "url", "file"}


class _Group(Struct):
    dependencies: Table = {}


class Poetry(Struct, rename="kebab"):
    """The [tool.poetry] table."""

    name: str = ""
    dependencies: Table = {}
    dev_dependencies: Table = {}
    extras: dict[str, list[str]] = {}
    group: dict[str, _Group] = {}

    def requires_python(self) -> str:
        # Imported late: only Poetry projects need it.
        from poetry.core.constraints.version import parse_constraint

        python = str(self.dependencies.get("python", "*"))
        _check_length("python", python)
        try:
            return str(parse_constraint(python))
        except ValueError as error:
            raise Invalid(f"tool.poetry.dependencies.python: {error}") from error

    def own_sources(self) -> set[str]:
        """The main dependencies that come from no index."""
        return {
            fold(name)
            for name, choice in _choices(self.dependencies)
            if _OWN_SOURCES & choice.keys()
        }

    def requirements(
        self, requirement_set: RequirementSet, selection: Selection
    ) -> tuple[list[str], list[list[str]]]:
        """The main, extra and group requirements. Problems go in `requirement_set`."""
        main: list[str] = []
        groups = []
        optional = {fold(n) for e in selection.extras.among(self.extras) for n in self.extras[e]}
        for name, choice in _choices(self.dependencies):
            if not choice.get("optional"):
                main += _convert(name, choice, requirement_set)
            elif selection.extras.is_all or fold(name) in optional:
                groups.append(_convert(name, choice, requirement_set))
        tables = [(name, group.dependencies) for name, group in self.group.items()]
        for name, table in (("dev", self.dev_dependencies), *tables):
            if table and selection.groups.takes(name):
                groups.append(
                    [text for each in _choices(table) for text in _convert(*each, requirement_set)]
                )
        return main, groups


def _check_length(name: str, constraint: object) -> None:
    if len(str(constraint)) > MAX_CONSTRAINT:
        raise Invalid(f"Poetry's dependency on {name} has over {MAX_CONSTRAINT:,} characters")


def _choices(table: Table) -> list[tuple[str, dict[str, Any]]]:
    return [
        (name, {"version": choice} if isinstance(choice, str) else choice)
        for name, value in table.items()
        if name.lower() != "python"
        for choice in (value if isinstance(value, list) else [value])
    ]


def _convert(name: str, choice: dict[str, Any], requirement_set: RequirementSet) -> list[str]:
    # Late, since reading an sdist or a standard pyproject.toml has no use for it.
    # Imported late: only Poetry projects need it.
    from poetry.core.factory import Factory

    if _OWN_SOURCES & choice.keys():
        requirement_set.unreachable.append(f"{name} has a source of its own; prefetch poetry.lock")
        return []
    requirement_set.notes += [
        f"{key} of {name} is not applied"
        for key in ("source", "allow-prereleases")
        if choice.get(key)
    ]
    for key in ("version", "python", "platform", "markers"):
        _check_length(name, choice.get(key))
    try:
        dependency = Factory.create_dependency(name, {"version": "*"} | choice)
        if "|" in str(dependency.constraint):  # A standard requirement cannot say "or".
            newest = dependency.constraint.flatten()[-1]
            requirement_set.notes.append(
                f"of {name} {dependency.constraint}, only {newest} is fetched"
            )
            dependency = Factory.create_dependency(name, choice | {"version": str(newest)})
        text = dependency.to_pep_508()
    except Exception as error:  # It checks no types, and fails in many ways.
        raise Invalid(f"Poetry's dependency on {name} cannot be read: {error}") from error
    return [text]
