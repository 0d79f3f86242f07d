"""Setting the interpreter up for serving."""

import asyncio
import ctypes
import gc
import json
import os
import resource
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

SWITCH_INTERVAL = 0.0002
"""The loop gives up the interpreter at every socket call, and waits this long to have it back."""
OPEN_FILES = 65536
_M_MXFAST, _M_ARENA_MAX = 1, -8
_LEAN = {
    "PYTHONMALLOC": "malloc",  # Python's own keeps whatever the largest page once needed.
    "PYTHONNODEBUGRANGES": "1",  # Tracebacks keep their lines, and lose only the columns.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_max=160",  # Each thread would keep 240 KiB of scraps.
    "FROZENLIST_NO_EXTENSIONS": "1",  # It would load the C++ library, for lists that we never use.
}


@cache
def _glibc() -> ctypes.CDLL | None:
    library = ctypes.CDLL(None)
    return library if hasattr(library, "gnu_get_libc_version") else None


async def return_memory() -> None:
    """glibc keeps what a large page needed for a moment, unless it is asked to give it back."""
    if glibc := _glibc():
        await asyncio.to_thread(glibc.malloc_trim, 0)


def restart_lean(flags: Mapping[str, object]) -> None:
    """Become a server with these flags, and the options that Python reads only as it starts.

    Returns where that would gain nothing, or where another program has called the command.
    """
    is_module = sys.argv[0].endswith("wheelgate/__main__.py")
    is_command = is_module or Path(sys.argv[0]).name == "wheelgate"
    if is_command and _glibc() and "PYTHONMALLOC" not in os.environ:
        # -P keeps the working directory out of the path, as it is for the script.
        options = ["-m"] if is_module else ["-P", "-m"]
        # The last but one is for whoever reads the list of processes.
        words = [__package__, "wheelgate serve", json.dumps(flags, default=str)]
        with suppress(OSError):
            os.execve(sys.executable, [sys.executable, *options, *words], _LEAN | dict(os.environ))


def configure_runtime() -> None:
    if glibc := _glibc():
        glibc.mallopt(_M_ARENA_MAX, 1)  # Threads take turns anyway, and each arena hoards.
        glibc.mallopt(_M_MXFAST, 0)  # Small freed pieces are joined at once, and so reused.
    sys.setswitchinterval(SWITCH_INTERVAL)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def freeze_heap() -> None:
    """After the start: what exists now lives for good, so collections need not walk it."""
    gc.freeze()
    gc.set_threshold(5000, 10, 10)
