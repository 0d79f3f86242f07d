"""Checking that a file is the distribution that its name says, and describing it."""

import hashlib
import io
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from packaging.utils import InvalidWheelFilename, canonicalize_version, parse_wheel_filename

from wheelgate.core.errors import Invalid
from wheelgate.core.names import (
    NormalizedName,
    file_type,
    fold,
    parse_version,
    same_version,
    stem,
    version_of,
)
from wheelgate.core.units import KIB
from wheelgate.formats.archives import read_metadata
from wheelgate.formats.core_metadata import parse_fields, summary_of
from wheelgate.formats.installable import check_requirements, check_requires_python, check_wheel
from wheelgate.store.blobs.temp_files import Digests, disk_errors
from wheelgate.store.tables.hosted import HostedFile

FORM_DIGESTS = {"sha256_digest": "sha256", "md5_digest": "md5", "blake2_256_digest": "blake2_256"}
_FILE_TYPES = {"bdist_wheel": "wheel", "sdist": "sdist"}
MAX_FILENAME = 240
QUICK_METADATA = 64 * KIB
_FILENAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9._+!-]{{0,{MAX_FILENAME - 1}}}")


class NotQuick(Exception):
    """The file's metadata is long enough that checking it may take seconds."""


class Distribution(NamedTuple):
    """A file that is ready to be hosted."""

    path: Path
    row: HostedFile
    metadata: bytes | None
    summary: str = ""
    """The project's from now on, unless it is empty."""
    provenance: bytes | None = None


@lru_cache(64)  # An upload asks twice: for its form, and for its file.
def check_filename(filename: str, project: NormalizedName) -> str:
    """Validate a filename, and return the version that it names."""
    if not _FILENAME.fullmatch(filename):
        raise Invalid(
            f"The filename {filename[:MAX_FILENAME]!r} may hold only letters, digits and ._+!- "
            f"and at most {MAX_FILENAME} of them"
        )
    if file_type(filename) not in ("wheel", "sdist"):
        raise Invalid(f"{filename} is neither a wheel nor a source distribution")
    version = version_of(filename, project)
    if file_type(filename) == "wheel":
        try:
            version = version if fold(parse_wheel_filename(filename)[0]) == project else ""
        except InvalidWheelFilename as error:
            raise Invalid(str(error)) from error
    if parse_version(version) is None:
        raise Invalid(f"The filename {filename} must start with the name {project} and a version")
    return version


def identity_of(filename: str, version: str) -> str:
    """The key under which two spellings of a filename are equal.

    `Foo-1.0-py3-none-any.whl` and `foo-1.0.0-py3-none-any.whl` are one file to an installer.
    """
    if filename.endswith(".whl"):
        parts = stem(filename).lower().split("-")[2:]
        rest = "-".join(".".join(sorted(part.split("."))) for part in parts)
    else:
        rest = filename[len(stem(filename)) :].lower()
    return f"{canonicalize_version(version)} {rest}"


def describe(
    path: Path,
    digests: Digests,
    index: str,
    project: NormalizedName,
    filename: str,
    metadata: bytes | None,
) -> Distribution:
    """The distribution, with none of the fields that come from its metadata filled in."""
    version = version_of(filename, project)
    row = HostedFile(
        project=project,
        index_name=index,
        filename=filename,
        version=version,
        identity=identity_of(filename, version),
        sha256=digests["sha256"],
        size=digests.size,
        upload_time=None,
        requires_python=None,
        metadata_sha256=hashlib.sha256(metadata).hexdigest() if metadata else None,
    )
    return Distribution(path, row, metadata or None)


def is_version_of(claimed: str, filename: str, version: str) -> bool:
    """Whether a claimed version matches the filename's.

    Some builds, such as flash-attention's, add a `+local` part to a wheel's filename alone.
    """
    public = version.partition("+")[0] if filename.endswith(".whl") else version
    return same_version(claimed, version) or same_version(claimed, public)


def check_form(
    form: Mapping[str, str], project: NormalizedName, filename: str, digests: Digests
) -> None:
    """Whatever an upload's form claims of its file must be true."""
    version = check_filename(filename, project)
    if not is_version_of(form.get("version", version), filename, version):
        raise Invalid(
            f"The form says version {form['version'][:100]!r}, but the file is {filename}"
        )
    if "filetype" in form and _FILE_TYPES.get(form["filetype"]) != file_type(filename):
        raise Invalid(f"{filename} is not of the filetype {form['filetype'][:100]!r}")
    for field, name in FORM_DIGESTS.items():
        if field in form and form[field].lower() != digests[name]:
            raise Invalid(f"The {field} does not match the bytes that arrived for {filename}")


def inspect(
    path: Path,
    digests: Digests,
    index: str,
    project: NormalizedName,
    filename: str,
    *,
    only_if_quick: bool = False,
    body: bytes | None = None,
) -> Distribution:
    """Validate an uploaded file, and describe it.

    Blocks. Strict about identity and about what installers refuse, and about nothing else.
    `body` is the file's content, from a caller that has it in memory.
    """
    version = check_filename(filename, project)
    with disk_errors(), path.open("rb") if body is None else io.BytesIO(body) as archive:
        read = check_wheel if file_type(filename) == "wheel" else read_metadata
        metadata = read(archive, filename)
    if only_if_quick and len(metadata or b"") > QUICK_METADATA:
        raise NotQuick
    fields = parse_fields(metadata or b"")
    name, inside = fields.get("name", "").strip(), fields.get("version", "").strip()
    is_same = fold(name) == project and is_version_of(inside, filename, version)
    if metadata is not None and not is_same:
        raise Invalid(f"The metadata in {filename} is for {name[:200]!r} {inside[:100]!r}")
    requires_python = " ".join(fields.get("requires_python", "").split()) or None
    check_requires_python(requires_python)
    check_requirements(fields)
    new = describe(path, digests, index, project, filename, metadata)
    row = new.row._replace(requires_python=requires_python)
    return new._replace(row=row, summary=summary_of(fields))
