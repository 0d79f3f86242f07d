"""PEP 381's statistics files and signatures."""

import bz2
import csv
import hashlib
import io
from collections import Counter
from typing import TYPE_CHECKING

from config.units import MIB, Size
from protocol.errors import Invalid

if TYPE_CHECKING:
    from Crypto.PublicKey.DSA import DsaKey

COLUMNS = ["package", "filename", "useragent", "count"]
MAX_STATISTICS = Size(128 * MIB)

Statistics = Counter[tuple[str, ...]]
"""Counts by package, filename and user agent."""


def _inert(cell: str) -> str:
    # A spreadsheet would run a user agent that starts like a formula.
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_statistics(counts: Statistics) -> bytes:
    text = io.StringIO()
    rows = ([*map(_inert, key), count] for key, count in sorted(counts.items()))
    csv.writer(text).writerows([COLUMNS, *rows])
    return bz2.compress(text.getvalue().encode())


def read_statistics(compressed: bytes) -> Statistics:
    counts: Statistics = Counter()
    try:
        with bz2.open(io.BytesIO(compressed)) as file:
            data = file.read(MAX_STATISTICS + 1)
        if len(data) > MAX_STATISTICS:
            raise ValueError(f"it inflates to more than {MAX_STATISTICS}")
        for row in csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")):
            if row and [cell.strip().lower() for cell in row] != COLUMNS:
                package, filename, agent, count = row
                counts[package, filename, agent] += int(count)
    except (OSError, EOFError, ValueError, csv.Error) as error:
        raise Invalid(f"not a statistics file: {error}") from error
    return counts


class ServerKey:
    """DSA over SHA-1, which is what PEP 381's clients check. Nothing else here relies on it."""

    def __init__(self, numbers: list[str]) -> None:
        """y, g, p, q and x, in hex."""
        from Crypto.PublicKey import DSA

        self.numbers = numbers
        y, g, p, q, x = (int(number, 16) for number in numbers)
        self._key = DSA.construct((y, g, p, q, x), consistency_check=False)

    @classmethod
    def generate(cls) -> "ServerKey":
        from Crypto.PublicKey import DSA

        key = DSA.generate(2048)
        return cls([f"{getattr(key, name):x}" for name in "ygpqx"])

    @property
    def public_pem(self) -> bytes:
        return self._key.public_key().export_key("PEM") + b"\n"

    def sign(self, page: bytes) -> bytes:
        from Crypto.Hash import SHA1
        from Crypto.Signature import DSS

        return bytes(DSS.new(self._key, "deterministic-rfc6979", "der").sign(SHA1.new(page)))


def fingerprint(numbers: list[str] | None) -> str:
    return hashlib.sha256(numbers[0].encode()).hexdigest()[:16] if numbers else ""


def read_public_key(pem: str) -> "DsaKey":
    from Crypto.PublicKey import DSA

    try:
        return DSA.import_key(pem.strip())
    except (ValueError, IndexError, TypeError) as error:
        raise Invalid("The key is not a DSA public key in PEM, as /serverkey gives") from error


def is_signed(key: "DsaKey", page: bytes, signature: bytes) -> bool:
    from Crypto.Hash import SHA1
    from Crypto.Signature import DSS

    try:
        DSS.new(key, "deterministic-rfc6979", "der").verify(SHA1.new(page), signature)
    except ValueError:
        return False
    return True
