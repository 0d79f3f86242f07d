"""What the readers of lock files share."""

from collections.abc import Iterable
from typing import TypeVar
from urllib.parse import unquote

import msgspec
from msgspec import Struct, field

from wheelgate.core.errors import Invalid
from wheelgate.core.model import HASH_LENGTHS
from wheelgate.core.names import SUFFIXES, normalise
from wheelgate.core.toml import load_toml
from wheelgate.formats.requirements import Hashes, LocalProject, Pin, parse_hashes
from wheelgate.formats.targets import Target

T = TypeVar("T")


class LockSelection(Struct):
    """What a lock file requires for one target."""

    pins: list[Pin] = field(default_factory=list)
    folders: list[LocalProject] = field(default_factory=list)
    """Projects that are built on the spot, and so need their build requirements."""
    unreachable: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def parse_toml(text: str, kind: type[T], what: str) -> T:
    try:
        return msgspec.convert(load_toml(text), kind)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"it is not a valid {what}: {error}") from error


class LockedFile(Struct):
    """A distribution, in any lock file."""

    name: str = ""
    file: str = ""
    filename: str = ""
    url: str = ""
    path: str = ""
    hash: str = ""
    hashes: dict[str, str] = {}


def locked_pin(
    name: str, version: str, files: Iterable[LockedFile | None], is_certain: bool = True
) -> Pin:
    listed: dict[str, Hashes] = {}
    for file in filter(None, files):
        location = unquote(file.url.partition("#")[0].partition("?")[0]) or file.path.replace(
            "\\", "/"
        )
        filename = file.name or file.file or file.filename or location.rpartition("/")[2]
        texts = [f"{k}:{v}" for k, v in file.hashes.items() if k.lower() in HASH_LENGTHS]
        if file.hashes and not texts:
            raise Invalid(f"{filename} has no hash of a kind that can be checked")
        listed[filename] = parse_hashes([file.hash] if file.hash else texts)
    return Pin(normalise(name), version, listed or None, is_certain=is_certain)


def not_from_an_index(name: str, kind: str) -> str:
    return f"{name} comes from a {kind} source, not from an index"


def is_folder(location: str) -> bool:
    """Whether it is a local path, and not that of an archive."""
    return ":" not in location and not location.lower().endswith(SUFFIXES)


def outside_of(target: Target, requires_python: str, markers: list[str]) -> LockSelection | None:
    if not target.runs(requires_python):
        return LockSelection(unreachable=[f"the lock is for Python {requires_python}"])
    if markers and not any(map(target.meets, markers)):
        return LockSelection(unreachable=["the lock does not cover this platform"])
    return None
