"""Locks between processes on one machine. The kernel drops them when their holder dies."""

import fcntl
import os
import re
import sys
import threading
from contextlib import suppress
from pathlib import Path


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def this_process() -> str:
    """This process's name. Only the command's first word: the rest may be private."""
    command = [word for word in sys.argv[1:] if re.fullmatch("[a-z]{1,12}", word)][:1]
    return f"{' '.join(['wheelgate', *command])} (pid {os.getpid()})"


class FileLock:
    """A lock between processes, with a timeout. One thread uses it at a time.

    flock has no time limit, and polling loses to whoever does not sleep, so a thread does the
    waiting. If it gets the lock when nobody wants it any more, it lets go.
    """

    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self.is_awaited = False
        self._is_wanted = False
        self._changed = threading.Condition()

    def acquire(self, timeout: float) -> bool:
        with self._changed:
            if not self.is_awaited:
                if try_lock(self.descriptor):
                    return True
                copy = os.dup(self.descriptor)  # Shares the lock, and outlives `close`.
                threading.Thread(target=self._wait, args=(copy,), daemon=True).start()
                self.is_awaited = True
            self._is_wanted = True
            try:
                return self._changed.wait_for(lambda: not self.is_awaited, timeout)
            finally:
                self._is_wanted = False

    def _wait(self, descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        with self._changed:
            if not self._is_wanted:
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)
            self.is_awaited = False
            self._changed.notify()

    def release(self) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self.descriptor)


class NamedLock(FileLock):
    """A FileLock whose file says who holds it."""

    _WIDTH = 64

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._name = this_process().encode()

    def acquire(self, timeout: float) -> bool:
        if is_held := super().acquire(timeout):
            self._write_holder(self._name)
        return is_held

    def release(self) -> None:
        self._write_holder(b"")
        super().release()

    def holder(self) -> str:
        name = os.pread(self.descriptor, self._WIDTH, 0).decode(errors="replace").strip()
        return name or "another process"

    def _write_holder(self, name: bytes) -> None:
        with suppress(OSError):  # A full disk must not stop the write that would free some.
            os.pwrite(self.descriptor, name.ljust(self._WIDTH), 0)
