"""conda's environment.yml, of which only the pip list comes from a Python index."""

import re
from collections.abc import Collection
from typing import TypeVar

import msgspec
from msgspec import Struct

from wheelgate.core.errors import Invalid

T = TypeVar("T")
_NAMED = 8


def parse_yaml(text: str, kind: type[T], what: str) -> T:
    # Imported late: only conda's and pixi's files need PyYAML.
    from wheelgate.formats.plain_yaml import load_documents

    try:
        documents = load_documents(text.encode())
        if len(documents) != 1:
            raise ValueError(f"it has {len(documents)} YAML documents")
        return msgspec.convert(documents[0], kind)
    except ValueError as error:
        raise Invalid(f"it is not a valid {what}: {error}") from error


def left_out(names: Collection[str]) -> list[str]:
    """The note for conda packages, if there are any."""
    listed = ", ".join(sorted(names)[:_NAMED])
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return [f"its conda packages are left out: {listed}{more}"] if names else []


class Environment(Struct):
    """An environment.yml file."""

    dependencies: list[str | dict[str, list[str] | None]]

    def pip_lines(self) -> list[str]:
        """What conda writes to a requirements file for pip."""
        tables = (each for each in self.dependencies if isinstance(each, dict))
        lines = (line for table in tables for line in table.get("pip") or ())
        return [re.sub(r"^(-[rc] ?)file:(?!//)", r"\1", line) for line in lines]

    def conda_packages(self) -> dict[str, str]:
        """What follows each name, such as `=3.12`."""
        specs = (e.rpartition("::")[2].lower() for e in self.dependencies if isinstance(e, str))
        return {m[1]: m[2] for spec in specs if (m := re.match(r"([\w.-]+)\s*(.*)", spec))}

    def requires_python(self) -> str:
        spec = self.conda_packages().get("python", "")
        minor = re.fullmatch(r"=*\s*(3\.\d+)[^|,]*", spec)
        return f"=={minor[1]}.*" if minor else spec


def parse_environment(text: str) -> Environment:
    environment = parse_yaml(text, Environment, "environment.yml")
    for each in environment.dependencies:
        if isinstance(each, dict) and (others := sorted(each.keys() - {"pip"})):
            raise Invalid(f"its dependencies have a list named {others[0]!r}; only pip is known")
    return environment
