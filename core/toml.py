"""The reader of TOML."""

import re
import tomllib
from typing import Any

MAX_KEY_PARTS = 32
"""tomllib's time and memory grow with the square of a dotted key's length."""
_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = rf"\.{_PART}(?:\.{_PART}){{{MAX_KEY_PARTS - 1}}}"


def load_toml(text: str) -> dict[str, Any]:
    """Raises ValueError."""
    if found := re.search(_LONG_KEY, text):
        line = text.count("\n", 0, found.start()) + 1
        raise ValueError(f"line {line} has a name of more than {MAX_KEY_PARTS} dotted parts")
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
