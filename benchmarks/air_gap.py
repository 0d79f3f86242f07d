"""Prefetch against `pip download`, and bundles against `tar` and `sha256sum`.

Run it as `python -m benchmarks.air_gap`. It needs free disk for three times --size.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.errors import require
from benchmarks.paths import BIN, WORK
from benchmarks.processes import MIB, isolated, run_main
from benchmarks.projects import project_set
from benchmarks.synthetic import wheel_name, write_wheel
from benchmarks.upstream import run_upstream
from wheelgate.core.units import Size

DELAY = 0.1
FASTER_THAN_PIP = 3
SLOWER_THAN_TAR = 1.5
WHEEL_SIZE = 128 * MIB
WHEELGATE = BIN / "wheelgate"


class Cost(NamedTuple):
    seconds: float
    peak_mib: float


def measure(folder: Path, *commands: tuple[object, ...]) -> Cost:
    """Of commands that run one after another."""
    os.sync()  # So that none pays for the writes of the one before.
    started, peak = time.perf_counter(), 0
    for command in commands:
        with tempfile.TemporaryFile() as log:
            words = list(map(str, command))
            process = subprocess.Popen(words, cwd=folder, env=isolated(), stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode, peak = status, max(peak, usage.ru_maxrss)
            log.seek(0)
            require(status == 0, f"{words[0]} failed: {log.read()[-800:].decode()}")
    return Cost(time.perf_counter() - started, peak / 1024)


def verdict(name: str, ours: Cost, peer: str, theirs: Cost, limit: float) -> bool:
    ratio = ours.seconds / theirs.seconds
    print(
        f"{name}: {ours.seconds:.1f} s and {ours.peak_mib:.0f} MiB; "
        f"{peer}: {theirs.seconds:.1f} s; "
        f"ratio {ratio:.2f} (at most {limit:.2f}: {'met' if ratio <= limit else 'MISSED'})",
        flush=True,
    )
    return ratio <= limit


async def prefetching(folder: Path, set_name: str) -> bool:
    projects = await project_set(set_name)
    (folder / "wanted.txt").write_text("\n".join(projects.requirements))
    async with run_upstream(folder, projects.catalog) as upstream, upstream.delayed(DELAY):
        (folder / "wheelgate.toml").write_text(f'[index.main]\nupstream = "{upstream.simple}"')
        options = "--no-cache-dir", "--disable-pip-version-check", "--index-url", upstream.simple
        pip = measure(folder, (BIN / "pip", "download", *options, "-d", "pip", "-r", "wanted.txt"))
        ours = measure(folder, (WHEELGATE, "prefetch", "wanted.txt"))
    name = f"prefetch of {len(projects.pins)} projects"
    return verdict(name, ours, "pip download", pip, 1 / FASTER_THAN_PIP)


def bundling(folder: Path, size: int) -> bool:
    near, far, wheels, unpacked = (folder / name for name in ("near", "far", "wheels", "unpacked"))
    for each in (wheels, unpacked):
        each.mkdir()
    for start in range(0, size, WHEEL_SIZE):
        with (wheels / wheel_name(f"large{start}", "1.0")).open("wb") as file:
            write_wheel(file, f"large{start}", "1.0", min(WHEEL_SIZE, size - start))
    key = (WHEELGATE, "key", "create", "transfer")
    measure(folder, key, (WHEELGATE, "import", "local", wheels, "--data-dir", near))
    shutil.rmtree(wheels)

    checksum = ("sha256sum", "plain.tar")
    pack = measure(folder, ("tar", "-cf", "plain.tar", "-C", near, "blobs"), checksum)
    unpack = measure(folder, checksum, ("tar", "-xf", "plain.tar", "-C", unpacked))
    shutil.rmtree(unpacked)
    (folder / "plain.tar").unlink()

    bundle = (WHEELGATE, "bundle")
    export = measure(folder, (*bundle, "export", "b.tar", "--key=transfer.key", "--data-dir", near))
    load = measure(folder, (*bundle, "import", "b.tar", "--trust=transfer.pub", "--data-dir", far))
    exported = verdict(f"export of {Size(size)}", export, "tar, sha256sum", pack, SLOWER_THAN_TAR)
    imported = verdict(f"import of {Size(size)}", load, "sha256sum, tar", unpack, SLOWER_THAN_TAR)
    return exported and imported


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=Size.parse, default="5GiB", help="of the bundle")
    parser.add_argument("--set", default="tuning", help="the set of projects to prefetch")
    parser.add_argument("--only", choices=["prefetch", "bundles"])
    options, met = parser.parse_args(), []
    WORK.mkdir(exist_ok=True)
    if options.only != "bundles":
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            met.append(await prefetching(Path(folder), options.set))
    if options.only != "prefetch":
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            met.append(bundling(Path(folder), options.size))
    return 0 if all(met) else 1


if __name__ == "__main__":
    run_main(main())
