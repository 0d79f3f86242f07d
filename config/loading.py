"""The loader of settings: flags, variables, the file and the defaults, in that order."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin
from urllib.parse import urljoin

import msgspec

from wheelgate.config import variables
from wheelgate.config.indexes import BY_KEY
from wheelgate.config.secrets import variables_named
from wheelgate.config.settings import DERIVED, Settings
from wheelgate.config.text import read_text
from wheelgate.config.validation import validate
from wheelgate.core.errors import ConfigError
from wheelgate.core.toml import load_toml
from wheelgate.core.units import Duration, Size

DEFAULT_FILE = Path("wheelgate.toml")

Table = dict[str, Any]
T = TypeVar("T")


def pypi_url() -> str:
    """The address of PyPI's Simple API."""
    from distlib.index import DEFAULT_INDEX  # Slow to import, and only for the default.

    return urljoin(str(DEFAULT_INDEX), "/simple/")


class Source:
    """Where the settings come from. The file is chosen once, so a reload reads the same one."""

    def __init__(
        self,
        file: Path | None = None,
        flags: Mapping[str, object] | None = None,
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        """A flag that is None was not given."""
        if file is None and (named := environ.get(variables.CONFIG)):
            file = Path(named)
        self.file = file or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
        self._flags = {key: value for key, value in (flags or {}).items() if value is not None}
        self._variables = variables.setting_variables(environ)
        self._table: Table = {}

    @property
    def has_indexes(self) -> bool:
        """Whether the file named indexes when it was last read."""
        return bool(self._table.get("index"))

    @property
    def names_a_store(self) -> bool:
        named = {name.removeprefix(variables.PREFIX).lower() for name in self._variables}
        return bool(self.file or {"data_dir", "database", "database_file"} & {*named, *self._flags})

    def load(self) -> Settings:
        """Read and validate the settings.

        Raises ConfigError, also for a file that has lost its content since the last call.
        """
        table = _read(self.file) if self.file else {}
        if self._table and not table:
            raise ConfigError(f"{self.file} is empty")
        if self.has_indexes and not table.get("index"):
            raise ConfigError(f"{self.file} no longer names any index")
        try:
            settings = self._build(table, self._variables, self._flags)
        except ConfigError as error:
            where = self._origin_of(table, str(error))
            raise ConfigError(f"{where}: {error}" if where else str(error)) from error
        self._table = table
        return settings

    def _origin_of(self, table: Table, problem: str) -> str | None:
        """The flag or variable without which the problem goes away, or else the file."""

        def remains(environ: Mapping[str, str], flags: Mapping[str, object]) -> bool:
            try:
                self._build(table, environ, flags)
            except ConfigError as error:
                return str(error) == problem
            return False

        culprits = [
            f"--{flag.replace('_', '-')}"
            for flag in self._flags
            if not remains(self._variables, _without(self._flags, flag))
        ]
        culprits += (
            name
            for name in self._variables
            if not remains(_without(self._variables, name), self._flags)
        )
        where = next(iter(culprits), str(self.file or ""))
        return None if where in problem else where

    def _build(
        self, written: Table, environ: Mapping[str, str], flags: Mapping[str, object]
    ) -> Settings:
        base = (self.file or DEFAULT_FILE).absolute().parent
        table = normalise(written, Settings, base, "")
        upstream = flags.get("upstream") or environ.get(variables.UPSTREAM)
        table.setdefault("data_dir", base / "wheelgate-data")
        table["index"] = table.get("index") or _default_indexes(str(upstream or pypi_url()))
        unknown_variables = []
        for name, value in _without(environ, variables.UPSTREAM).items():
            if override := variables.as_table(name, value, table["index"]):
                _merge(table, normalise(override, Settings, Path.cwd(), ""))
            else:
                unknown_variables.append(name)
        _merge(table, normalise(_without(flags, "upstream"), Settings, Path.cwd(), ""))
        if upstream:
            _replace_upstream(table["index"], str(upstream))
        if "main" in table["index"]:
            table.setdefault("default_index", "main")
        for key in ("database", "redis"):
            if key in written and f"{key}_file" in written:
                raise ConfigError(f"there are both {key} and {key}_file; keep one")
            secret = table.get(f"{key}_file")
            if isinstance(secret, Path) and not table.setdefault(key, read_text(secret).strip()):
                raise ConfigError(f"{key}_file names {secret}, which is empty")
        read_webhook_urls(table)
        if self.file and written.get("index"):
            table["indexes_file"] = self.file.absolute()
        settings = convert(table)
        for name in set(unknown_variables).difference(variables_named(settings)):
            raise variables.unknown(name)
        validate(settings)
        return settings


def load(
    file: Path | None = None,
    flags: Mapping[str, object] | None = None,
    environ: Mapping[str, str] = os.environ,
) -> Settings:
    """The settings in force."""
    return Source(file, flags, environ).load()


def read_webhook_urls(table: Table) -> None:
    for name, webhook in table.get("webhook", {}).items():
        if isinstance(file := webhook.get("url_file"), Path):
            if "url" in webhook:
                raise ConfigError(f"webhook.{name} has both url and url_file; keep one")
            webhook["url"] = read_text(file).strip()


def _without(given: Mapping[str, T], key: str) -> dict[str, T]:
    return {name: value for name, value in given.items() if name != key}


def _read(file: Path) -> Table:
    try:
        return load_toml(read_text(file))
    except ValueError as error:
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


def _merge(table: Table, overrides: Table) -> None:
    for key, value in overrides.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _merge(table[key], value)
        else:
            table[key] = value


_fields = cache(msgspec.structs.fields)  # It evaluates every annotation each time.


def normalise(value: Any, expected: Any, base: Path, where: str) -> Any:
    """Refuse unknown keys, anchor paths at `base`, and let one string stand for a list."""
    structs = [kind for kind in (expected, *_members(expected)) if _is_struct(kind)]
    is_struct = bool(structs)
    if is_struct or get_origin(expected) is dict:
        if not isinstance(value, dict):
            raise ConfigError(f"{where.rstrip('.')} must be a table")
        if is_struct:
            types = {f.name: f.type for each in structs for f in _fields(each)}
            types = {key: kind for key, kind in types.items() if key not in DERIVED}
        else:
            types = dict.fromkeys(value, get_args(expected)[1])
        for key in value.keys() - types.keys():
            nearest = variables.nearest(key.lower(), types)
            raise ConfigError(f"unknown key '{where}{key}'; the nearest known one is '{nearest}'")
        return {
            key: normalise(item, types[key], base, f"{where}{key}.") for key, item in value.items()
        }
    is_list = any(get_origin(kind) is tuple for kind in (expected, *get_args(expected)))
    if is_list and isinstance(value, str):
        return value.split()
    if expected is str and isinstance(value, bool | int) and ".claims." in where:
        return str(value).lower()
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


def _members(expected: Any) -> tuple[Any, ...]:
    return get_args(expected) if isinstance(expected, UnionType) else ()


def _is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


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


def _with_kind(name: str, index: Table) -> Table:
    """An index's table, with the tag that selects its struct."""
    given = {key: value for key, value in index.items() if key not in BY_KEY or _is_set(value)}
    structs = [struct for key, struct in BY_KEY.items() if key in given]
    if len(structs) != 1:
        raise ConfigError(f"index.{name} needs exactly one of upstream, hosted, layers and follow")
    for key in sorted(given.keys() - structs[0].__struct_fields__):
        raise ConfigError(f"index.{name}.{key} has no meaning for a {structs[0].kind} index")
    return given | {"type": structs[0].kind}


def _is_set(value: object) -> bool:
    return bool(value) and str(value).lower() not in ("false", "0")


def convert(table: Table) -> Settings:
    table = table | {"index": {name: _with_kind(name, x) for name, x in table["index"].items()}}
    # One named table at a time, because msgspec does not say which key of a mapping was at fault.
    parts = {
        f"{group}.{name}.": {group: {name: each}}
        for group in ("index", "role", "webhook")
        for name, each in table.get(group, {}).items()
    }
    for where, part in (*parts.items(), ("", table)):
        try:
            settings = msgspec.convert(part, Settings, strict=False, dec_hook=_decode)
        except msgspec.ValidationError as error:
            problem, _, key = str(error).partition(" - at `$.")
            key = re.sub(r"^\w+\[\.\.\.\]\.", "", key.rstrip("`"))
            raise ConfigError(f"{where}{key}: {problem}") from error
    return settings
