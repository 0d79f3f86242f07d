"""Rules that span several settings."""

import re
from urllib.parse import urlsplit

from msgspec import structs

from config.errors import ConfigError
from config.settings import IndexSettings, Kind, Settings

MAX_OVERLAY_DEPTH = 16
_INDEX_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_NAME_GLOB = re.compile(r"[A-Za-z0-9._*?-]+")
_CALLS_OUT = (
    *("timeout", "username", "password", "password_file", "password_env", "token", "token_file"),
    *("token_env", "netrc", "ca_file", "client_cert", "client_key", "trusted_hosts", "offline"),
    "forbidden_means_missing",
)
_KEYS_BY_KIND: dict[Kind, tuple[str, ...]] = {
    "cached": (*_CALLS_OUT, "ttl", "not_found_grace", "on_removal", "public"),
    "follower": (*_CALLS_OUT, "not_found_grace"),
    "overlay": ("reserved", "merge"),
    "hosted": (),
}


def validate(settings: Settings) -> None:
    for name, index in settings.index.items():
        _check_index(name, index)
    depths: dict[str, int] = {}
    for name in settings.index:
        _depth(settings, (name,), depths)
    if settings.default_index is not None and settings.default_index not in settings.index:
        raise ConfigError(f"default_index names '{settings.default_index}', which is not an index")
    hostnames = [host.lower() for index in settings.index.values() for host in index.hostnames]
    for host in hostnames:
        if hostnames.count(host) > 1:
            raise ConfigError(f"the host name {host} is given to more than one index")


def check_url(key: str, url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        # The URL is not quoted, as it may hold a password.
        raise ConfigError(f"{key} must be an http:// or https:// URL")


def _check_index(name: str, index: IndexSettings) -> None:
    if not _INDEX_NAME.fullmatch(name):
        raise ConfigError(f"the index name {name!r} may hold only letters, digits, '.', '_', '-'")
    if sum(map(bool, (index.upstream, index.hosted, index.layers, index.follow))) != 1:
        raise ConfigError(f"index.{name} needs exactly one of upstream, hosted, layers and follow")
    defaults = structs.asdict(IndexSettings())
    foreign = {key for keys in _KEYS_BY_KIND.values() for key in keys}
    for key in sorted(foreign.difference(_KEYS_BY_KIND[index.kind])):
        if getattr(index, key) != defaults[key]:
            raise ConfigError(f"index.{name}.{key} has no meaning for a {index.kind} index")
    if index.hostnames and not index.exposed:
        raise ConfigError(f"index.{name} has hostnames, so it cannot have exposed = false")
    for url in index.urls:
        check_url(f"index.{name}.{'follow' if index.follow else 'upstream'}", url)
    for key in ("reserved", "merge"):
        for glob in getattr(index, key):
            if not _NAME_GLOB.fullmatch(glob):
                raise ConfigError(f"index.{name}.{key}: {glob!r} is not a project name or glob")
    secrets = [key for key in _CALLS_OUT if key.startswith(("password", "token"))]
    if len(given := [key for key in secrets if getattr(index, key) is not None]) > 1:
        raise ConfigError(f"index.{name} has both {given[0]} and {given[1]}; keep one")


def _depth(settings: Settings, path: tuple[str, ...], known: dict[str, int]) -> int:
    """How many overlays deep the last index of `path` goes. Refuses cycles and unknown layers."""
    name = path[-1]
    if name not in known and len(path) <= MAX_OVERLAY_DEPTH + 1:
        layers = settings.index[name].layers
        for layer in layers:
            if layer not in settings.index:
                raise ConfigError(f"index.{name}.layers names '{layer}', which is not an index")
            if layer in path:
                raise ConfigError(f"overlays form a cycle: {' -> '.join((*path, layer))}")
        known[name] = max((1 + _depth(settings, (*path, x), known) for x in layers), default=0)
    if name not in known or known[name] > MAX_OVERLAY_DEPTH:
        raise ConfigError(f"index.{path[0]} nests overlays more than {MAX_OVERLAY_DEPTH} deep")
    return known[name]
