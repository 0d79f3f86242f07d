"""Timing the real pip and uv, with no cache of their own."""

import sys
import tempfile
import time
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from benchmarks.errors import require
from benchmarks.paths import BIN
from benchmarks.processes import isolated, run
from benchmarks.projects import ProjectSet

_COMMANDS = {
    "pip": (BIN / "pip", "download", "--no-cache-dir", "--disable-pip-version-check", "--dest"),
    "uv": (BIN / "uv", "pip", "install", "--no-cache", "--no-config", "--target"),
}
_PRODUCTS = {"pip": "*.whl", "uv": "*.dist-info"}


async def time_install(tool: str, index: str, projects: ProjectSet, scratch: Path) -> float:
    with tempfile.TemporaryDirectory(dir=scratch) as target:
        options = (target, "--quiet", "--only-binary", ":all:", "--index-url", index)
        env = isolated(UV_PYTHON=sys.executable, TMPDIR=str(scratch))
        started = time.perf_counter()
        await run(*_COMMANDS[tool], *options, *projects.requirements, env=env)
        seconds = time.perf_counter() - started
        found = (path.stem.split("-") for path in Path(target).glob(_PRODUCTS[tool]))
        got = {(canonicalize_name(name), Version(version)) for name, version, *_ in found}
    wanted = {(name, Version(version)) for name, version in projects.pins.items()}
    require(got == wanted, f"{tool} and the resolution differ in {sorted(got ^ wanted)}")
    return seconds
