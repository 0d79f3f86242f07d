"""The licences that core metadata declares, and whether a list of patterns denies them."""

import fnmatch
import re
from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct
from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from wheelgate.core.names import printable
from wheelgate.formats.core_metadata import parse_fields

MAX_LEGACY = 200
"""A `License` field that is longer holds a licence's text."""
_TOKEN = re.compile(r"[()]|[^\s()]+")
_RANGE = re.compile(r"(-only|-or-later|\+)$")
# By the abbreviation that ends a classifier, or else its last part. One that names no version
# stands for each that it could mean.
_SPDX_OF_CLASSIFIER = {
    "gpl": "GPL-1.0+ GPL-2.0 GPL-2.0+ GPL-3.0 GPL-3.0+",
    "gplv2": "GPL-2.0",
    "gplv2+": "GPL-2.0+",
    "gplv3": "GPL-3.0",
    "gplv3+": "GPL-3.0+",
    "lgpl": "LGPL-2.0 LGPL-2.0+ LGPL-2.1 LGPL-2.1+ LGPL-3.0 LGPL-3.0+",
    "lgplv2": "LGPL-2.0 LGPL-2.1",
    "lgplv2+": "LGPL-2.0+ LGPL-2.1+",
    "lgplv3": "LGPL-3.0",
    "lgplv3+": "LGPL-3.0+",
    "gnu affero general public license v3": "AGPL-3.0",
    "agplv3+": "AGPL-3.0+",
    "fdl": "GFDL-1.1 GFDL-1.2 GFDL-1.3",
    "mpl": "MPL-1.0",
    "iscl": "ISC",
    "mit license": "MIT",
    "apache software license": "Apache-1.1 Apache-2.0",
    "bsd license": "BSD-2-Clause BSD-3-Clause BSD-4-Clause",
}


class Declared(Struct, frozen=True, omit_defaults=True):
    """A file's licence fields."""

    expression: str = ""
    classifiers: tuple[str, ...] = ()
    is_unreadable: bool = False


def declared_in(metadata: bytes) -> Declared:
    fields = parse_fields(metadata)
    if expression := fields.get("license_expression", "").strip():
        return Declared(expression)  # It replaces the other two (PEP 639).
    legacy = fields.get("license", "").strip()
    if len(legacy) <= MAX_LEGACY:
        with suppress(InvalidLicenseExpression):
            expression = canonicalize_license_expression(legacy)
        if not expression and _spdx_of(legacy) != [legacy]:
            return Declared("", (legacy, *_classifiers(fields.get("classifiers", []))))
    # Classifiers cannot say that there is a choice, so an expression that does is believed.
    has_choice = " OR " in expression
    return Declared(expression, () if has_choice else _classifiers(fields.get("classifiers", [])))


def _classifiers(given: list[str]) -> tuple[str, ...]:
    return tuple(each for each in map(_tidy, given) if each.lower().startswith("license ::"))


def _tidy(classifier: str) -> str:
    return " :: ".join(" ".join(part.split()) for part in classifier.split("::"))


def _spdx_of(classifier: str) -> list[str]:
    name = classifier.rpartition(" :: ")[2].rpartition("(")[2].removesuffix(")")
    return _SPDX_OF_CLASSIFIER.get(name.lower(), "").split() or [name.replace(" ", "-")]


class DeniedLicenses:
    """SPDX identifiers and classifiers, in any letter case and with wildcards."""

    def __init__(self, patterns: Iterable[str]) -> None:
        either = "|".join(fnmatch.translate(_tidy(pattern)) for pattern in patterns)
        self._matches = re.compile(either, re.IGNORECASE).match

    def denial(self, declared: Declared) -> str | None:
        """The declaration that is denied, fit to be shown."""
        if declared.is_unreadable:
            return "the metadata cannot be read"
        denied = [declared.expression] if not self._passes(declared.expression) else []
        denied += (
            classifier
            for classifier in declared.classifiers
            if self._matches(classifier) or any(map(self._denies, _spdx_of(classifier)))
        )
        return printable(denied[0])[:MAX_LEGACY] if denied else None

    def _denies(self, identifier: str) -> bool:
        """`GPL-3.0` as a pattern covers `-only` and `-or-later`; as a licence it is `-only`."""
        name = identifier.lower()
        base = _RANGE.sub("", name)
        endings = ("+", "-or-later") if name.endswith(("+", "-or-later")) else ("-only",)
        return any(self._matches(base + ending) for ending in ("", *endings))

    def _passes(self, expression: str) -> bool:
        """A malformed expression offers no choice: it passes if each of its words does."""
        tokens = _TOKEN.findall(expression.upper())
        # For each open bracket: whether an earlier choice passed, and whether this one does.
        stack, wants_license, is_exception = [[False, True]], True, False
        for token in tokens:
            if wants_license == (token in ("AND", "OR", "WITH", ")")):
                break
            if token == "(" and not is_exception:
                stack.append([False, True])
            elif token == ")" and len(stack) > 1:
                passed = any(stack.pop())
                stack[-1][1] &= passed
            elif token in ("(", ")"):
                break
            elif token == "OR":
                stack[-1] = [any(stack[-1]), True]
            elif wants_license and not is_exception:
                stack[-1][1] &= not self._denies(token)
            wants_license, is_exception = token in ("AND", "OR", "WITH", "("), token == "WITH"
        else:
            if len(stack) == 1 and not wants_license:
                return any(stack[0])
        return not any(self._denies(token.strip(",;")) for token in tokens)
