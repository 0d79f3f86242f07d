"""The document of applied settings: indexes, roles and webhooks, laid over a node's own settings.

Whoever writes it may have no shell on the node. So it holds no secret, and can name no variable
and no file outside `secrets_dir`.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct, structs

from wheelgate.config.indexes import RemoteSettings
from wheelgate.config.loading import Table, convert, normalise, read_webhook_urls
from wheelgate.config.settings import DERIVED, Settings
from wheelgate.core.errors import ConfigError
from wheelgate.core.toml import load_toml
from wheelgate.core.units import MIB, Duration, Size

MAX_DOCUMENT = Size(MIB)
GROUPS = ("index", "role", "webhook")
HIDDEN = "(hidden)"
_SECRETS = ("password", "token", "secret")
_URLS = ("upstream", "follow", "advisories", "url", "issuer")


def parse(text: str) -> Table:
    if len(text) > MAX_DOCUMENT:
        raise ConfigError(f"The settings are larger than {MAX_DOCUMENT}")
    try:
        return load_toml(text.removeprefix("\ufeff"))
    except ValueError as error:
        raise ConfigError(f"The settings are not valid TOML: {error}") from error


def write(document: Table) -> str:
    import tomli_w  # Only for whoever changes or shows the settings.

    try:
        return tomli_w.dumps(document)
    except (TypeError, RecursionError) as error:
        raise ConfigError("A setting is null, or nested too deeply; leave it out") from error


def laid_over(own: Settings, document: Table, revision: int, checked: bool = True) -> Settings:
    """The settings that a document makes, before `validate`. Raises ConfigError.

    Unless `checked`, no file is looked at, and the result is only good for comparing.
    """
    for key in sorted(document.keys() - {*GROUPS, "default_index"}):
        if key in Settings.__struct_fields__ and key not in DERIVED:
            raise ConfigError(f"{key} belongs in each node's own file, and cannot be applied")
    table = normalise(document, Settings, own.secrets_dir or Path(os.sep), "")
    if not table.get("index"):
        raise ConfigError("The settings name no index")
    if checked:
        for group in GROUPS:
            for name, each in table.get(group, {}).items():
                _check_table(each, f"{group}.{name}", own.secrets_dir)
                if group != "index" and name in getattr(own, group):
                    raise ConfigError(
                        f"{group}.{name} is in this node's own settings too; keep one"
                    )
        read_webhook_urls(table)
    else:
        table.pop("webhook", None)
    applied = convert(table)
    default = applied.default_index or own.default_index
    if applied.default_index is None and default == "main" and "main" not in applied.index:
        default = None
    indexes = {
        name: structs.replace(index, uses_default_netrc=False)
        if isinstance(index, RemoteSettings)
        else index
        for name, index in applied.index.items()
    }
    return structs.replace(
        own,
        index=indexes,
        role=own.role | applied.role,
        webhook=own.webhook | applied.webhook,
        default_index=default,
        revision=revision,
        own=own,
    )


def describe(settings: Settings) -> Table:
    """A file's or the built-in settings as a document, with their secrets hidden.

    Roles and webhooks stay in a file that names no index, so they are left out for one.
    """
    groups = GROUPS if settings.indexes_file else ("index",)
    document: Table = {
        group: {name: _as_table(each) for name, each in getattr(settings, group).items()}
        for group in groups
        if getattr(settings, group)
    }
    if settings.default_index not in (None, "main"):
        document["default_index"] = settings.default_index
    return document


def _as_table(struct: Struct) -> Table:
    table: Table = {}
    for field in structs.fields(struct):
        key, value = field.name, getattr(struct, field.name)
        if key == "hosted" or (value != field.default and value != {} and key not in DERIVED):
            table[key] = HIDDEN if key in (*_SECRETS, "url") else _as_value(key, value)
    if _has_lone_username(table):
        table["username"] = HIDDEN
    return table


def _has_lone_username(table: Table) -> bool:
    """Some indexes take a token as the user name."""
    return "username" in table and not any(key.startswith("password") for key in table)


def _as_value(key: str, value: object) -> object:
    match value:
        case Struct():
            return _as_table(value)
        case tuple():
            return [_as_value(key, each) for each in value]
        case Size():
            return f"{int(value)}B"
        case Duration() | Path():
            return str(value)
        case str() if key in _URLS and _may_hold_secret(value):
            return HIDDEN
    return value


def _may_hold_secret(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return True
    return url == HIDDEN or "@" in parts.netloc or bool(parts.query or parts.fragment)


def _values(table: Table, where: str) -> Iterator[tuple[str, str, Any]]:
    for key, value in table.items():
        if key == "policy":
            yield from _values(value, f"{where}.policy")
        else:
            for each in value if isinstance(value, list) else [value]:
                yield f"{where}.{key}", key, each


def _check_table(table: Table, name: str, secrets_dir: Path | None) -> None:
    if _has_lone_username(table):
        raise ConfigError(f"{name}.username may be a secret, as it has no password_file; use netrc")
    for where, key, value in _values(table, name):
        is_url = key in _URLS and isinstance(value, str)
        if key in _SECRETS or key.endswith("_env"):
            raise ConfigError(
                f"{where} cannot be applied; put the secret in a file in secrets_dir, and name it "
                f"with {key.removesuffix('_env')}_file"
            )
        if isinstance(value, Path) or (is_url and key == "advisories" and "://" not in value):
            _check_path(Path(value), where, secrets_dir)
        elif is_url and (_may_hold_secret(value) or table.get("format") == "slack"):
            instead = "url_file" if key == "url" else "password_file, token_file or netrc"
            raise ConfigError(
                f"{where} may hold a secret, which applied settings cannot; use {instead}"
            )


def _check_path(path: Path, where: str, secrets_dir: Path | None) -> None:
    if secrets_dir is None:
        raise ConfigError(f"{where} names a file, which needs secrets_dir in each node's settings")
    root = os.path.realpath(secrets_dir)

    def require_inside(each: Path) -> None:
        if not Path(os.path.realpath(each)).is_relative_to(root):
            raise ConfigError(f"{where} leads out of secrets_dir")

    require_inside(path)
    for each in path.rglob("*"):  # Advisories may be a folder.
        require_inside(each)
