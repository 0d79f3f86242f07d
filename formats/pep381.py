"""PEP 381's statistics files and signatures."""

import bz2
import csv
import hashlib
import io
from collections import Counter
from typing import TYPE_CHECKING

from wheelgate.core.errors import Invalid
from wheelgate.core.units import MIB, Size

# Crypto is imported late throughout: it is slow to load, and only signatures need it.
if TYPE_CHECKING:
    from Crypto.PublicKey.DSA import DsaKey

COLUMNS = ["package", "filename", "useragent", "count"]
MAX_STATISTICS = Size(128 * MIB)

# DSA's p, q and g are public, and any number of keys may share them. Finding new ones takes a
# random time, up to many seconds, which a follower's first sync would have to wait out.
_DOMAIN = (
    "bf3b1b58b7b4eaa91e0ef140acfa31e915a1534a4b96f97ee4f3abf1b2540f16cd154ad3d931f837dd661fa5"
    "358792461b23f77605817c6fa128cfaf80e6b34e631085d7f321436667ce1f9fc963239a87c70ff5a2bb76fc"
    "53efbb0e4cd57e42d6e16ac9879d5f43c7f8c957e75427b6c5e67f7d0e3f519d79fa66e65b5a771843f4d13d"
    "09262d197b112f9c0f4cf533e9db5f62e5122f104df0ba557f8a1338883d68cacdc74efebbfad8444cbc6c9d"
    "c4130db79b7d171f1f862f124dc09b908ca560564a7db871ffa72c4245f657fe523c359e23c07caa4f2053c6"
    "73dfe2fcb18d74d13e03b2f7e7510372641d56534e63f4c54969e4648a639ad4e15970fd",
    "c03a5b16384c806953f6a8ac2733e7d7f0479f774285df1044ebc879",
    "94a55ad65a58db5ba861c8169435f230d7f4c458ba3d5f52bf749f2894865ece735bb6239f69dce5ee6e4049"
    "763200b75bcd3dd5877658a4cddf5eed2a0dfb642e67708c389ed513abadb7066081489c5cc31a64ca7b6813"
    "1bcd6c5f62ad5469b378f1fe27bea61eb66ade4ca2947499ddaca013563104c3fe893ca42cd2d6247dbeff30"
    "0bbd798e7ca67147b85666d8fbd439fd39b68ab09bc3cb28f049f31f9253c96fab38f125986f5a3a1d5ea891"
    "b2b735f815913143d1a2d2d26f8cc54eaa1772b7d632c04f1208d849580e5d34ad473fdd131f5903dd1989e7"
    "fb86001c23a36512fdf1945e9e3982f7d7a4438f1abdf40a7b48814c86b63f8397a05f32",
)

Statistics = Counter[tuple[str, ...]]
"""Counts by package, filename and user agent."""


def _escape_formula(cell: str) -> str:
    # A spreadsheet would run a user agent that starts like a formula.
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_statistics(counts: Statistics) -> bytes:
    text = io.StringIO()
    # A mirror's cells are inert already, and must meet ours in one row.
    merged: Statistics = Counter()
    for key, count in counts.items():
        merged[tuple(map(_escape_formula, key))] += count
    rows = ([*key, count] for key, count in sorted(merged.items()))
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
            cells = [cell.strip().lower() for cell in row]
            # The PEP's own example writes the header as a comment.
            if any(cells) and cells != COLUMNS and not cells[0].startswith("#"):
                package, filename, agent, count = row
                if int(count) < 0:
                    raise ValueError("a count is negative")
                counts[package, filename, agent] += int(count)
    except (OSError, EOFError, ValueError, csv.Error) as error:
        raise Invalid(f"not a statistics file: {error}") from error
    return counts


class ServerKey:
    """The key that signs pages: DSA over SHA-1, for PEP 381's clients and nothing else."""

    def __init__(self, numbers: list[str]) -> None:
        """y, g, p, q and x, in hex."""
        from Crypto.PublicKey import DSA

        self.numbers = numbers
        y, g, p, q, x = (int(number, 16) for number in numbers)
        self._key = DSA.construct((y, g, p, q, x), consistency_check=False)

    @classmethod
    def generate(cls) -> "ServerKey":
        from Crypto.PublicKey import DSA

        p, q, g = (int(number, 16) for number in _DOMAIN)
        key = DSA.generate(2048, domain=(p, q, g))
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
