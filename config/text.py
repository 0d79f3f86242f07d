"""The reader of text files that people edit."""

from pathlib import Path

from wheelgate.core.errors import ConfigError


def read_text(path: Path) -> str:
    """The file's text, without a byte order mark and with plain newlines."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(
            f"{path} is not UTF-8; save it as UTF-8 (PowerShell's > writes UTF-16)"
        ) from error
