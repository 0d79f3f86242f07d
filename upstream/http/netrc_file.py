"""Reading a netrc file. The standard library's reader refuses words that git and curl allow."""

import re
from collections.abc import Iterator
from pathlib import Path

from wheelgate.core.errors import ConfigError

_WORD = re.compile(r'\s*(?:"((?:\\.|[^"\\])*)"|((?:\\.|\S)+))')
_SKIPPED = re.compile(r"\s*(?:#[^\n]*|macdef\s.*?(?:\n[ \t]*\n|\Z))", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)")
_TAKE_A_VALUE = ("machine", "login", "user", "password", "account", "protocol", "port")


def read_netrc(path: Path) -> dict[str, tuple[str, str]]:
    """The login and password of each host. A `default` entry is left out: it would go anywhere."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}") from error
    if "\0" in text:
        raise ConfigError(f"{path} is not UTF-8; save it as UTF-8 (PowerShell's > writes UTF-16)")
    hosts: dict[str, dict[str, str]] = {}
    entry: dict[str, str] = {}
    for keyword, value in _pairs(text.rstrip()):
        if keyword == "machine":
            entry = hosts[value.lower()] = {}
        elif keyword == "default":
            entry = {}
        else:
            entry["login" if keyword == "user" else keyword] = value
    return {host: (each.get("login", ""), each.get("password", "")) for host, each in hosts.items()}


def _pairs(text: str) -> Iterator[tuple[str, str]]:
    position = 0
    while word := _WORD.match(text, position):
        if skipped := _SKIPPED.match(text, position):
            position = skipped.end()
            continue
        keyword, position = word[0].strip().lower(), word.end()
        if keyword in _TAKE_A_VALUE and (value := _WORD.match(text, position)):
            position = value.end()
            yield keyword, _ESCAPE.sub(r"\1", value[1] or value[2] or "")
        else:
            yield keyword, ""
