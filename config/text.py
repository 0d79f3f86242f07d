"""The reader of text files that people edit."""

from itertools import islice
from pathlib import Path

from wheelgate.core.errors import ConfigError
from wheelgate.core.units import MIB, Size

MAX_TEXT = Size(64 * MIB)


def read_text(path: Path) -> str:
    """The file's text, without a byte order mark and with plain newlines."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            # In parts, since one read would set aside memory for the whole limit.
            text = "".join(islice(iter(lambda: file.read(MIB), ""), MAX_TEXT // MIB + 1))
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(
            f"{path} is not UTF-8; save it as UTF-8 (PowerShell's > writes UTF-16)"
        ) from error
    if len(text) > MAX_TEXT:
        raise ConfigError(f"{path} is larger than {MAX_TEXT}")
    return text
