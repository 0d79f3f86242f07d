"""The check for settings that need a package which is not installed by default."""

from importlib.util import find_spec

from wheelgate.core.errors import ConfigError


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise ConfigError(f"These settings need wheelgate installed with its [{extra}] extra")
