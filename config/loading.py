"""Gathering settings from flags, variables, the file and the defaults, in that order."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, get_args, get_origin
from urllib.parse import urljoin

import msgspec

from config.errors import ConfigError
from config.settings import Settings
from config.text import read_text
from config.units import Duration, Size
from config.validation import validate

DEFAULT_FILE = Path("wheelgate.toml")
_PREFIX = "WHEELGATE_"

Table = dict[str, Any]


def pypi_url() -> str:
    """The address of PyPI's Simple API."""
    from distlib.index import DEFAULT_INDEX

    return urljoin(str(DEFAULT_INDEX), "/simple/")


def load(
    file: Path | None = None,
    flags: Mapping[str, object] | None = None,
    environ: Mapping[str, str] = os.environ,
) -> Settings:
    """The settings in force. A flag that is None was not given."""
    file = find_file(file, environ)
    try:
        table = _tidy(_read(file), Settings, file.absolute().parent, "") if file else {}
        given = {key: value for key, value in (flags or {}).items() if value is not None}
        upstream = given.pop("upstream", None) or environ.get(f"{_PREFIX}UPSTREAM")
        table.setdefault("data_dir", (file or DEFAULT_FILE).absolute().parent / "wheelgate-data")
        table["index"] = table.get("index") or _default_indexes(str(upstream or pypi_url()))
        for overrides in (_from_variables(environ, table["index"]), given):
            _merge(table, _tidy(overrides, Settings, Path.cwd(), ""))
        if upstream:
            _replace_upstream(table["index"], str(upstream))
        if "main" in table["index"]:
            table.setdefault("default_index", "main")
        for key in ("database", "redis"):
            if isinstance(secret := table.get(f"{key}_file"), Path):
                table.setdefault(key, read_text(secret).strip())
        settings = _convert(table)
        validate(settings)
    except ConfigError as error:
        named = file is None or str(file) in str(error)
        raise ConfigError(str(error) if named else f"{file}: {error}") from error
    return settings


def find_file(file: Path | None, environ: Mapping[str, str] = os.environ) -> Path | None:
    if file is None and (named := environ.get(f"{_PREFIX}CONFIG")):
        return Path(named)
    return file or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)


def _read(file: Path) -> Table:
    try:
        return tomllib.loads(read_text(file))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{file} is not valid TOML: {error}") from error


def _default_indexes(upstream: str) -> Table:
    return {
        "pypi": {"upstream": [upstream]},
        "local": {"hosted": True},
        "main": {"layers": ["local", "pypi"]},
    }


def _replace_upstream(indexes: Table, url: str) -> None:
    cached = [name for name, index in indexes.items() if index.get("upstream")]
    if "pypi" not in cached and len(cached) != 1:
        raise ConfigError("--upstream needs one cached index, or one that is named pypi")
    indexes["pypi" if "pypi" in cached else cached[0]]["upstream"] = [url]


def _from_variables(environ: Mapping[str, str], indexes: Table) -> Table:
    """WHEELGATE_PORT sets `port`, and WHEELGATE_INDEX__PYPI__TTL sets `index.pypi.ttl`."""
    spellings = {re.sub(r"[-.]", "_", name.lower()): name for name in indexes}
    table: Table = {}
    for variable, value in environ.items():
        path = variable.removeprefix(_PREFIX).lower().split("__")
        if not variable.startswith(_PREFIX) or path[0] not in Settings.__struct_fields__:
            continue
        if path[0] == "index" and len(path) > 1:
            path[1] = spellings.get(path[1], path[1])
        nested: Any = value
        for key in reversed(path):
            nested = {key: nested}
        _merge(table, nested)
    return table


def _merge(table: Table, overrides: Table) -> None:
    for key, value in overrides.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _merge(table[key], value)
        else:
            table[key] = value


def _tidy(value: Any, expected: Any, base: Path, where: str) -> Any:
    """Refuse unknown keys, anchor paths at `base`, and let one string stand for a list."""
    is_struct = isinstance(expected, type) and issubclass(expected, msgspec.Struct)
    if is_struct or get_origin(expected) is dict:
        if not isinstance(value, dict):
            raise ConfigError(f"{where.rstrip('.')} must be a table")
        if is_struct:
            types = {field.name: field.type for field in msgspec.structs.fields(expected)}
        else:
            types = dict.fromkeys(value, get_args(expected)[1])
        for key in value.keys() - types.keys():
            nearest = difflib.get_close_matches(key.lower(), types, n=1, cutoff=0)[0]
            raise ConfigError(f"unknown key '{where}{key}'; the nearest known one is '{nearest}'")
        return {key: _tidy(item, types[key], base, f"{where}{key}.") for key, item in value.items()}
    is_list = any(get_origin(kind) is tuple for kind in (expected, *get_args(expected)))
    if is_list and isinstance(value, str):
        return value.split()
    if isinstance(value, date):  # TOML has dates of its own.
        return value.isoformat()
    if (
        (where == "blobs." or where.endswith(".advisories."))
        and isinstance(value, str)
        and "://" not in value
    ):
        return str(_anchored(value, base, where))
    if Path in (expected, *get_args(expected)) and isinstance(value, str | Path):
        return _anchored(value, base, where)
    return value


def _anchored(path: str | Path, base: Path, where: str) -> Path:
    with suppress(RuntimeError):  # A home directory that there is not.
        if str(path).isprintable() and all(len(part) < 256 for part in Path(path).parts):
            return base / Path(path).expanduser()
    raise ConfigError(f"{where.rstrip('.')}: {str(path)[:200]!r} is not a usable path")


def _decode(expected: type, value: object) -> object:
    if expected in (Duration, Size):
        return (Duration if expected is Duration else Size).parse(value)
    if not isinstance(value, expected):
        raise TypeError(f"{value!r} is not a {expected.__name__.lower()}")
    return value


def _convert(table: Table) -> Settings:
    # One index at a time, because msgspec does not say which key of a mapping was at fault.
    parts = {f"index.{name}.": {"index": {name: index}} for name, index in table["index"].items()}
    for where, part in (*parts.items(), ("", table)):
        try:
            settings = msgspec.convert(part, Settings, strict=False, dec_hook=_decode)
        except msgspec.ValidationError as error:
            problem, _, key = str(error).partition(" - at `$.")
            key = key.rstrip("`").removeprefix("index[...].")
            raise ConfigError(f"{where}{key}: {problem}") from error
    return settings
