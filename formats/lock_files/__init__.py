"""Lock files: what each says that a target needs.

A lock's `select` gives that, and its `releases` are those that it holds for any platform.
"""

from wheelgate.formats.conda import parse_yaml
from wheelgate.formats.lock_files.common import parse_toml
from wheelgate.formats.lock_files.pdm import PdmLock
from wheelgate.formats.lock_files.pipenv import PipfileLock
from wheelgate.formats.lock_files.pixi import PixiLock
from wheelgate.formats.lock_files.poetry import PoetryLock
from wheelgate.formats.lock_files.pylock import Pylock
from wheelgate.formats.lock_files.uv import UvLock

Lock = UvLock | PoetryLock | Pylock | PdmLock | PipfileLock | PixiLock


def is_lock(filename: str) -> bool:
    name = filename.lower()
    if name.endswith(".toml"):
        return "pylock" in name
    return name.endswith(".lock") and ("poetry" in name or not name.startswith("requirements"))


def parse_lock(filename: str, text: str) -> Lock:
    """Parse a lock file of the kind that its name says."""
    name = filename.lower()
    if name.endswith(".toml"):
        return Pylock(text)
    if name.endswith(("uv.lock", ".py.lock")):
        return parse_toml(text, UvLock, "uv.lock")
    if "poetry" in name:
        return parse_toml(text, PoetryLock, "poetry.lock")
    if "pdm" in name:
        return parse_toml(text, PdmLock, "pdm.lock")
    if "pipfile" in name:
        return PipfileLock(text)
    if "pixi" in name:
        return parse_yaml(text, PixiLock, "pixi.lock")
    return parse_toml(text, UvLock, "uv.lock")
