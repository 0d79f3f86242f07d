"""The metadata block of a single-file script (PEP 723)."""

from typing import Any

from msgspec import Struct

from wheelgate.core.errors import Invalid
from wheelgate.formats.lock_files.common import parse_toml
from wheelgate.formats.source_trees import Project, Pyproject

OPENING, _CLOSING = "# /// script", "# ///"


class _Script(Struct, rename="kebab"):
    requires_python: str = ""
    dependencies: list[str] = []
    tool: dict[str, Any] = {}


def parse_script(text: str) -> Pyproject:
    """The block, as the project that it stands for."""
    lines = [line.rstrip() for line in text.split("\n")]
    if OPENING not in lines:
        raise Invalid(f"it has no `{OPENING}` block that lists its dependencies")
    start = lines.index(OPENING) + 1
    end = None
    for number in range(start, len(lines)):
        if lines[number] != "#" and not lines[number].startswith("# "):
            break
        if lines[number] == _CLOSING:  # The last one counts: a TOML string may hold another.
            end = number
    if end is None:
        raise Invalid(
            f"the block at line {start} needs # on every line, and `{_CLOSING}` to end it"
        )
    if OPENING in lines[end:]:
        raise Invalid(f"it has more than one `{OPENING}` block")
    # Padded, so that an error gives the script's own line number.
    toml = "\n" * start + "\n".join(line[2:] for line in lines[start:end])
    script = parse_toml(toml, _Script, "script block")
    project = Project(requires_python=script.requires_python, dependencies=script.dependencies)
    return Pyproject(project=project, tool=script.tool)
