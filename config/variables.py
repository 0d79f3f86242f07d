"""Settings that come from `WHEELGATE_*` environment variables."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from wheelgate.config.settings import DERIVED, Settings
from wheelgate.core.errors import ConfigError

PREFIX = "WHEELGATE_"
CONFIG, UPSTREAM = f"{PREFIX}CONFIG", f"{PREFIX}UPSTREAM"
_KEYS = [key for key in Settings.__struct_fields__ if key not in DERIVED]
_FOR_CLIENTS = (f"{PREFIX}TOKEN", f"{PREFIX}URL")
# Kubernetes sets these for each Service whose name starts with wheelgate.
_SERVICE_LINK = re.compile(
    r"\w+_(SERVICE_(HOST|PORT\w*)=|PORT_\d+_(TCP|UDP|SCTP)\w*=|PORT=(tcp|udp|sctp)://)"
)


def setting_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that are meant as settings."""
    return {
        name: value
        for name, value in environ.items()
        if name.startswith(PREFIX)
        and name not in (CONFIG, *_FOR_CLIENTS)
        and not _SERVICE_LINK.match(f"{name}={value}")
    }


def as_table(name: str, value: str, indexes: Collection[str]) -> dict[str, Any] | None:
    """WHEELGATE_INDEX__PYPI__TTL sets `index.pypi.ttl`. None for a name that is no setting's."""
    path = name.removeprefix(PREFIX).lower().split("__")
    if path[0] not in _KEYS:
        return None
    if path[0] == "index" and len(path) > 1:
        spellings = {re.sub(r"[-.]", "_", index.lower()): index for index in indexes}
        path[1] = spellings.get(path[1], path[1])
    nested: Any = value
    for key in reversed(path[1:]):
        nested = {key: nested}
    return {path[0]: nested}


def unknown(name: str) -> ConfigError:
    known = [CONFIG, UPSTREAM, *(PREFIX + key.upper() for key in _KEYS)]
    closest = nearest(name.upper(), known)
    return ConfigError(f"{name} is not a setting; the nearest known one is {closest}")


def nearest(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches  # Only for an error.

    return get_close_matches(word, list(known), n=1, cutoff=0)[0]
