"""Running programs on a chosen core, and reading what they use."""

import asyncio
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from benchmarks.errors import Failure, describe, require
from benchmarks.paths import WORK

_CORES = sorted(os.sched_getaffinity(0))
SERVER_CORE = _CORES[0]
CLIENT_CORE = _CORES[min(1, len(_CORES) - 1)]
UPSTREAM_CORE = _CORES[min(2, len(_CORES) - 1)]
MIB = 2**20


def check_machine() -> None:
    for program, package in (("wrk", "wrk"), ("taskset", "util-linux")):
        require(shutil.which(program), f"{program} is missing: `apt install {package}` provides it")
    require(len(_CORES) > 1, "The benchmarks need two cores: the server's and the client's")


def become_client() -> None:
    """The programs that this process runs from now on share its core."""
    os.sched_setaffinity(0, {CLIENT_CORE})


def run_main(main: Coroutine[None, None, int]) -> None:
    async def interruptible() -> int:
        # The servers are in sessions of their own, so only unwinding stops them.
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, asyncio.current_task().cancel)
        return await main

    try:
        sys.exit(asyncio.run(interruptible()))
    except Failure as error:
        sys.exit(describe(error))
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit(130)


def isolated(**more: str) -> dict[str, str]:
    """An environment without this machine's indexes, proxies and settings."""
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return kept | {"HOME": str(WORK), "LANG": "C.UTF-8", "PIP_CONFIG_FILE": os.devnull, **more}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


async def run(*command: object, env: Mapping[str, str] | None = None, timeout: float = 300) -> str:
    """The standard output of a command that must succeed."""
    words = list(map(str, command))
    process = await asyncio.create_subprocess_exec(
        *words, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    name = Path(words[0]).name
    try:
        out, err = await asyncio.wait_for(process.communicate(), timeout)
    except TimeoutError:
        raise Failure(f"{name} took over {timeout} s") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    require(process.returncode == 0, f"{name} failed: {(err or out).decode()[-800:].strip()}")
    return out.decode()


class Daemon:
    """A program that listens on a loopback port, with all its children."""

    def __init__(self, *command: object, core: int, log: Path, cwd: Path, **env: str) -> None:
        self._log = log
        self._started = time.perf_counter()
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                ["taskset", "-c", str(core), *map(str, command)],
                cwd=cwd,
                env=isolated(**env),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    async def answering(
        self, port: int, tls: ssl.SSLContext | None = None, patience: float = 60
    ) -> float:
        """Seconds from its start to its first HTTP answer."""
        while self._process.poll() is None and time.perf_counter() < self._started + patience:
            with (
                suppress(OSError),
                socket.create_connection(("127.0.0.1", port), patience) as plain,
                tls.wrap_socket(plain, server_hostname="127.0.0.1") if tls else plain as peer,
            ):
                peer.sendall(b"GET /-/health HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
                if peer.recv(65536):
                    return time.perf_counter() - self._started
            await asyncio.sleep(0.005)
        raise Failure(f"It did not start: {self._log.read_text(errors='replace')[-800:]}")

    def _stats(self) -> Iterator[list[str]]:
        """The fields of proc(5)'s `stat` from the third on, for each process of its session."""
        for entry in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
            with suppress(OSError):
                if os.getsid(int(entry)) == self._process.pid:
                    yield Path(f"/proc/{entry}/stat").read_text().rpartition(")")[2].split()

    def cpu_seconds(self) -> float:
        ticks = sum(int(field) for stat in self._stats() for field in stat[11:15])
        return ticks / os.sysconf("SC_CLK_TCK")

    def rss_mib(self) -> float:
        return sum(int(stat[21]) for stat in self._stats()) * os.sysconf("SC_PAGE_SIZE") / MIB

    def reset_peak_rss(self) -> None:
        Path(f"/proc/{self._process.pid}/clear_refs").write_text("5")

    def peak_rss_mib(self) -> float:
        """Of its first process, as the kernel recorded it."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    async def settle(self, patience: float = 15) -> None:
        """Wait for leftover work to end, so that the next measurement has the core to itself."""
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            before = self.cpu_seconds()
            await asyncio.sleep(0.1)
            if self.cpu_seconds() - before < 0.015:
                return

    async def shut_down(self, patience: float = 30) -> None:
        """Stop it as a service manager would."""
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(self._process.wait, patience)
        self.stop()

    def stop(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
