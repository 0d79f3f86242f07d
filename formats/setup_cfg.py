"""The requirements that a setup.cfg declares to setuptools."""

import configparser
import re
from collections.abc import Callable

from msgspec import Struct

from wheelgate.core.errors import Invalid

MAX_LINES = 10_000


class SetupCfg(Struct):
    """A setup.cfg file. Each list is as written, and may be a `file:` directive."""

    name: str
    python_requires: str
    install_requires: str | None
    setup_requires: str
    extras_require: dict[str, str]


def parse_setup_cfg(text: str) -> SetupCfg:
    # configparser's time grows with the square of the faulty lines, and of a run of spaces.
    if text.count("\n") > MAX_LINES:
        raise Invalid(f"it has more than {MAX_LINES:,} lines")
    text = re.sub(r"(?<=\S)[^\S\n]{2,}", " ", text)
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except (configparser.Error, AttributeError) as error:  # The latter, for a nameless option.
        cause = " ".join(str(error).split())[:300]
        raise Invalid(f"it is not a valid setup.cfg: {cause}") from error
    wanted = "metadata", "options", "options.extras_require"
    sections = {name: dict(parser[name]) for name in wanted if name in parser}
    options = {key.replace("-", "_"): value for key, value in sections.get("options", {}).items()}
    return SetupCfg(
        sections.get("metadata", {}).get("name", ""),
        options.get("python_requires", ""),
        options.get("install_requires"),
        options.get("setup_requires", ""),
        sections.get("options.extras_require", {}),
    )


def listed(value: str, read: Callable[[str], str] | None = None) -> list[str]:
    """The requirements in a value. `read` gives the text of a file that it names."""
    if read and value.strip().startswith("file:"):
        names = value.strip().removeprefix("file:").split(",")
        value = "".join(f"{read(name.strip())}\n" for name in names)
    # setuptools' rule: one to a line, or all on one line between semicolons.
    lines = value.split("\n" if "\n" in value else ";")
    return [text for line in lines if (text := f" {line}".expandtabs().partition(" #")[0].strip())]
