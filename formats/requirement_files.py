"""Requirements files, read as pip reads them.

pip has no public parser. pip-requirements-parser is pip's, made a library. Its steps are called one
by one, since its whole-file reader neither expands variables nor knows pip's newer options.
"""

import re
import shlex
from collections.abc import Mapping
from optparse import OptionParser
from typing import Any

import pip_requirements_parser as pip_format
from msgspec import Struct, field

from wheelgate.core.errors import Invalid
from wheelgate.core.names import SUFFIXES
from wheelgate.formats.requirements import (
    SEPARATELY,
    LocalProject,
    RequirementSet,
    add_requirement,
    is_location,
    parse_hashes,
    unreachable_reason,
)

_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_OF_A_REQUIREMENT = {"--hash", "--config-settings", "--global-option", "--install-option"}
_HARMLESS = {
    *("--trusted-host", "--require-hashes", "--no-require-hashes"),
    *("--prefer-binary", "--use-feature"),
}
_INCLUDES = {"--requirement", "--constraint"}


class RequirementsFile(Struct):
    """One parsed requirements file, with the files and local projects that it names."""

    requirement_set: RequirementSet = field(default_factory=RequirementSet)
    included: list[tuple[str, bool]] = field(default_factory=list)
    """Other files, and whether each holds constraints."""
    folders: list[LocalProject] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    """Those that were expanded. Their values may be secrets."""


def parse_requirements(data: bytes, environ: Mapping[str, str]) -> RequirementsFile:
    try:
        text = pip_format.auto_decode(data)
    except (ValueError, LookupError) as error:
        raise Invalid(f"its encoding cannot be read ({error}); save it as UTF-8") from error
    if "\0" in text:
        raise Invalid("it may be UTF-16 with no byte order mark; save it as UTF-8")
    parsed = RequirementsFile()
    # The library splits words only at spaces, and joins lines only at a final backslash.
    tidy = "\n".join(re.sub(r"\s+", " ", line).rstrip() for line in text.splitlines())
    for line in pip_format.preprocess(tidy):
        if isinstance(line, pip_format.TextLine):
            try:
                _expand_and_read(parsed, line.line, environ)
            except Invalid as error:
                raise Invalid(f"line {line.line_number}: {error}") from None
    if SEPARATELY in text:
        parsed.requirement_set.alternatives = [
            [each] for each in parsed.requirement_set.requirements
        ]
    return parsed


def _expand_and_read(parsed: RequirementsFile, line: str, environ: Mapping[str, str]) -> None:
    names = _VARIABLE.findall(line)
    values = {name: environ[name] for name in names if environ.get(name)}
    parsed.variables |= values
    gaps = len(parsed.requirement_set.unreachable)
    try:
        _read_line(parsed, _VARIABLE.sub(lambda found: values.get(found[1], found[0]), line))
    except (Invalid, ValueError, pip_format.OptionParsingError) as error:
        if unset := [name for name in names if name not in values]:
            raise Invalid(f"the variable {unset[0]} is not set") from None
        if values:  # The cause would quote them.
            raise Invalid(f"it is not valid with the value of {', '.join(values)}") from None
        cause = str(getattr(error, "msg", error)).rpartition("parser: error: ")[2].strip()
        raise Invalid(cause) from None
    for number, gap in enumerate(parsed.requirement_set.unreachable[gaps:], gaps):
        if values and gap.partition(" ")[0].lower() not in line.lower():
            parsed.requirement_set.unreachable[number] = unreachable_reason(
                f"${{{next(iter(values))}}}"
            )


def _options(text: str) -> tuple[dict[str, Any], list[str]]:
    """Values by each option's long name, and the words that belong to none."""
    if not text:
        return {}, []
    parser: OptionParser = pip_format.build_parser()
    parser.add_option("-C", "--config-settings", action="append")
    parser.add_option("--all-releases", action="append")
    parser.add_option("--only-final", action="append")
    parser.add_option("--no-require-hashes", action="store_true")
    # A backslash here is part of a Windows path, which shlex would take for an escape.
    values, rest = parser.parse_args(shlex.split(text.replace("\\", "/")))
    given = {o.get_opt_string(): getattr(values, o.dest or "") for o in parser.option_list}
    return {name: value for name, value in given.items() if value}, rest


def _read_line(parsed: RequirementsFile, line: str) -> None:
    subject, option_text = pip_format.break_args_options(line)
    options, rest = _options(option_text)
    for name in ("--editable", *_INCLUDES):
        if rest and name in options:  # A path with spaces, or a marker.
            options[name][-1], rest = " ".join([options[name][-1], *rest]), []
    if rest or not (subject or options):
        raise Invalid("it has words that belong to no option; give each requirement its own line")
    editables = options.pop("--editable", [])
    if subject and editables:
        raise Invalid("--editable is not an option of a requirement")
    for name, value in options.items():
        if subject or editables:
            if name not in _OF_A_REQUIREMENT:
                raise Invalid(f"{name} is not an option of a requirement")
            if name != "--hash":
                parsed.requirement_set.notes.append(f"{name} is not applied")
        else:
            _read_option(parsed, name, value)
    for location in editables:
        _read_location(parsed, location.lstrip("="), is_editable=True)
    if is_location(subject):
        _read_location(parsed, subject, is_editable=False)
    elif subject:
        add_requirement(parsed.requirement_set, subject, parse_hashes(options.get("--hash", ())))


def _read_option(parsed: RequirementsFile, name: str, value: Any) -> None:
    if name in _INCLUDES:
        for path in value:
            if not path or "://" in path:
                raise Invalid(f"{name} must name a file on this machine")
            parsed.included.append((path.lstrip("="), name == "--constraint"))
    elif name == "--pre" or (name, value) == ("--all-releases", [":all:"]):
        parsed.requirement_set.prereleases = True
    elif name in _OF_A_REQUIREMENT:
        raise Invalid(f"{name} is not an option that can stand on a line of its own")
    elif name not in _HARMLESS:
        parsed.requirement_set.notes.append(f"{name} is not applied")


def _read_location(parsed: RequirementsFile, text: str, is_editable: bool) -> None:
    path = re.sub(r"\[.*| ;.*", "", text).replace("\\", "/")
    if ":" in path or path.lower().endswith(SUFFIXES):
        parsed.requirement_set.unreachable.append(unreachable_reason(text))
    else:
        parsed.folders.append(LocalProject(path, is_editable))
