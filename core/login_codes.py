"""The code by which a person approves a `wheelgate login`.

It is a hash of a secret that only the command has, so the gateway stores nothing until then.
"""

import base64
import hashlib

from wheelgate.core.errors import Invalid

_LOOKALIKES = str.maketrans("018", "OIB", "- ")


def code_of(secret: str) -> str:
    """75 bits and a check letter, as in ABCD-EFGH-IJKL-MNOP."""
    return _written(_letters(secret)[:15])


def read_code(typed: str) -> str:
    plain = typed.upper().translate(_LOOKALIKES)
    if len(plain) != 16 or not _written(plain[:15]).endswith(plain[15]):
        raise Invalid("That code is mistyped; compare it with the one in your terminal")
    return _written(plain[:15])


def _letters(text: str) -> str:
    return base64.b32encode(hashlib.sha256(text.encode(errors="replace")).digest()).decode()


def _written(letters: str) -> str:
    whole = letters + _letters(letters)[0]
    return "-".join(whole[start : start + 4] for start in range(0, 16, 4))
