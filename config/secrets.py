"""Secrets that a setting gives itself, by a file (`KEY_file`), or by a variable (`KEY_env`)."""

import os
from collections.abc import Iterator

from msgspec import Struct, structs

from wheelgate.config.text import read_text
from wheelgate.core.errors import ConfigError


def sources_of(table: Struct, key: str) -> list[str]:
    """Which of the three keys are set."""
    return [name for name in (key, f"{key}_file", f"{key}_env") if getattr(table, name) is not None]


def read_secret(table: Struct, key: str, where: str, trim: bool = False) -> str | None:
    """Read anew at each call, so that a changed file takes effect. `where` names the table.

    With `trim`, spaces around it are dropped wherever it comes from.
    """
    value: str | None = getattr(table, key)
    if file := getattr(table, f"{key}_file"):
        value = read_text(file).strip()
    elif variable := getattr(table, f"{key}_env"):
        if variable not in os.environ:
            raise ConfigError(f"{where}.{key}_env names {variable}, which is not set")
        value = os.environ[variable].strip("\r\n")
    if value and trim:
        value = value.strip()
    if value is not None and (not value or not value.isprintable()):
        raise ConfigError(f"The {key} for {where} must be one line of text")
    return value


def variables_named(value: object) -> Iterator[str]:
    """Every variable that a `_env` key names, anywhere in these settings."""
    table = structs.asdict(value) if isinstance(value, Struct) else value
    for key, item in table.items() if isinstance(table, dict) else ():
        if isinstance(item, str) and key.endswith("_env"):
            yield item
        yield from variables_named(item)
