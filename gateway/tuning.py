"""Setting the interpreter up for serving."""

import gc
import resource
import sys
from contextlib import suppress

SWITCH_INTERVAL = 0.0001
"""The loop gives up the interpreter at every socket call, and waits this long to have it back."""
OPEN_FILES = 65536


def tune() -> None:
    sys.setswitchinterval(SWITCH_INTERVAL)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def settle() -> None:
    """After the start: what exists now lives for good, so collections need not walk it."""
    gc.freeze()
    gc.set_threshold(5000, 10, 10)
    gc.enable()
