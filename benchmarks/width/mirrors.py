"""Scenarios with a mirror of an index that is not a wheelgate."""

import asyncio
import os
import signal
import subprocess
import sys
import time

from benchmarks.errors import require
from benchmarks.paths import ROOT
from benchmarks.processes import UPSTREAM_CORE, Daemon, free_port, isolated
from benchmarks.servers import Wheelgate
from benchmarks.width.lab import Figure, Figures, Lab, scenario


def _start_sync(follower: Wheelgate) -> subprocess.Popen:
    command = follower.bin / "wheelgate", "mirror", "sync", "copy", "--config", follower.config
    return subprocess.Popen(command, env=isolated(), stdout=subprocess.DEVNULL)


async def _end(process: subprocess.Popen) -> tuple[int, float]:
    """Its exit status, and its peak memory in MiB."""
    _, status, usage = await asyncio.to_thread(os.wait4, process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode, usage.ru_maxrss / 1024


@scenario(70_000, "names")
async def mirror_of_everything(lab: Lab, names: int) -> Figures:
    port = free_port()
    command = sys.executable, "-m", "benchmarks.many_names", port, names
    daemon = Daemon(*command, core=UPSTREAM_CORE, log=lab.scratch / "origin.log", cwd=ROOT)
    lab.stack.callback(daemon.stop)
    await daemon.answering(port)
    origin = f"http://127.0.0.1:{port}"
    follower = Wheelgate(lab.scratch, origin)
    follower.config.write_text(f'[index.copy]\nfollow = "{origin}"\nprojects = ["*"]')

    async def pages() -> int:
        async with lab.session.get(f"{origin}/-/pages") as response:
            return int(await response.text())

    started, first = time.perf_counter(), _start_sync(follower)
    lab.stack.callback(first.kill)
    while await pages() < names // 2:
        require(first.poll() is None, "The sync ended before it could be killed")
        await asyncio.sleep(0.1)
    os.kill(first.pid, signal.SIGKILL)
    _, first_peak = await _end(first)
    second = _start_sync(follower)
    lab.stack.callback(second.kill)
    status, second_peak = await _end(second)
    require(status == 0, "The resumed sync failed")
    yield Figure("a whole sync, killed half way and resumed", time.perf_counter() - started, "s")
    before = await pages()
    yield Figure("pages asked for twice", before - names, "pages")
    yield Figure("peak memory", max(first_peak, second_peak), "MiB")
    await lab.get(f"{origin}/-/change")
    started = time.perf_counter()
    require(
        "added 10 files" in await follower.command("mirror", "sync", "copy"), "Files are missing"
    )
    yield Figure("a sync with ten changes", time.perf_counter() - started, "s")
    yield Figure("the pages that it asked for", await pages() - before, "pages")
