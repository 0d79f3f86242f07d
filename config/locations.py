"""Validation of the other places where an index is served: host names and aliases."""

import re
from collections import Counter

from wheelgate.config.settings import Settings
from wheelgate.core.errors import ConfigError

_ALIAS = re.compile(r"(/(?!\.\.?(/|$))[\w.~+@-]+)*/?", re.ASCII)
_OWN_PATHS = ("-", "packages", "simple")


def check_locations(settings: Settings) -> None:
    hosts = [host.lower() for index in settings.index.values() for host in index.hostnames]
    if names := settings.public_names:
        hosts += names.hosts
        if (chosen := names.index or settings.default_index) is None:
            raise ConfigError("public_names needs an index, as there is no default one")
        if chosen not in settings.graph.exposed:
            raise ConfigError(f"public_names.index names '{chosen}', which is not an exposed index")
    paths = [
        alias.rstrip("/") + "/" for index in settings.index.values() for alias in index.aliases
    ]
    for what, given in (("host name", hosts), ("alias", paths)):
        for each, count in Counter(given).items():
            if count > 1:
                raise ConfigError(f"the {what} {each} is given to more than one index")
    for name, index in settings.index.items():
        for key in ("hostnames", "aliases"):
            if getattr(index, key) and not index.exposed:
                raise ConfigError(f"index.{name} has {key}, so it cannot have exposed = false")
        for alias in index.aliases:
            _check_alias(settings, name, alias)


def _check_alias(settings: Settings, name: str, alias: str) -> None:
    where = f"index.{name}.aliases: {alias[:200]!r}"
    if not (alias and _ALIAS.fullmatch(alias)):
        raise ConfigError(f'{where} is not a path such as "/repository/pypi-hosted/"')
    first, _, rest = alias.strip("/").partition("/")
    if not first and name != settings.default_index:
        raise ConfigError(f"{where} is where the default index is; set default_index = {name!r}")
    is_an_index = first != name and first in settings.graph.exposed
    if first in _OWN_PATHS or (is_an_index and rest.partition("/")[0] in ("", "simple", "legacy")):
        raise ConfigError(f"{where} is a path that the gateway uses itself")
