"""Checks that pip and uv will take a distribution. One that they refuse can break its project."""

import re
from email.parser import BytesHeaderParser
from functools import lru_cache
from typing import IO

from packaging.metadata import RawMetadata
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from wheelgate.core.errors import Invalid
from wheelgate.core.units import KIB
from wheelgate.formats.archives import DAMAGE, open_zip, read_zipped, wheel_metadata

MAX_REQUIREMENTS = 10_000
MAX_REQUIREMENT = 4000
_OUTSIDE = re.compile(r"^/|(^|/)\.\.(/|$)")


def check_requires_python(text: str | None) -> None:
    if text and (len(text) > 1000 or not text.isprintable()):
        raise Invalid("Requires-Python must be printable text of at most 1,000 characters")
    try:
        SpecifierSet(text or "")
    except InvalidSpecifier as error:
        raise Invalid(f'Requires-Python {text!r} is not a specifier such as ">=3.9"') from error


def check_requirements(fields: RawMetadata) -> None:
    requirements = fields.get("requires_dist", [])
    if len(requirements) > MAX_REQUIREMENTS or any(len(r) > MAX_REQUIREMENT for r in requirements):
        raise Invalid(
            f"There are over {MAX_REQUIREMENTS:,} Requires-Dist lines, "
            f"or one of over {MAX_REQUIREMENT:,} characters"
        )
    for text in requirements:
        try:
            Requirement(" ".join(text.split()))
        except (InvalidRequirement, RecursionError) as error:
            reason = str(error).partition("\n")[0]
            raise Invalid(f"Requires-Dist {text[:200]!r} is not a requirement: {reason}") from error


def check_wheel(archive: IO[bytes], filename: str) -> bytes:
    """Check a wheel's paths, its WHEEL file and its metadata's encoding. Returns the metadata."""
    try:
        # Not open_members: it skips directory entries, and their paths must be checked too.
        with open_zip(archive, filename) as zipped:
            metadata = wheel_metadata(zipped, filename)
            entry = zipped.getinfo(f"{_dist_info(zipped.namelist(), filename)}/WHEEL")
            wheel_file = read_zipped(zipped, entry, filename, 64 * KIB)
        version = _wheel_version(wheel_file)
    except DAMAGE as error:
        raise Invalid(f"{filename} is not a readable archive: {error}") from error
    if not re.fullmatch(r"\s*1\.[0-9]+\s*", version):
        raise Invalid(f"The Wheel-Version of {filename} is {version[:20]!r}, not 1.x")
    try:
        metadata.decode()
    except UnicodeDecodeError as error:
        raise Invalid(f"The metadata in {filename} is not UTF-8") from error
    return metadata


@lru_cache(16)  # A build tool writes the same few files again and again.
def _wheel_version(wheel_file: bytes) -> str:
    return str(BytesHeaderParser().parsebytes(wheel_file)["Wheel-Version"])


def _dist_info(names: list[str], filename: str) -> str:
    if outside := next(filter(_OUTSIDE.search, names), None):
        raise Invalid(f"{filename} holds {outside[:200]!r}, which is outside its folder")
    folders = {top for name in names if (top := name.partition("/")[0]).endswith(".dist-info")}
    if len(folders) != 1:
        raise Invalid(f"{filename} must hold one .dist-info folder, and holds {len(folders)}")
    folder = folders.pop()
    for needed in ("WHEEL", "RECORD"):
        if f"{folder}/{needed}" not in names:
            raise Invalid(f"{filename} has no {folder[:200]}/{needed}")
    return folder
