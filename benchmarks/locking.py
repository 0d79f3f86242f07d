"""Universal locks through a gateway and directly, on an upstream that has no metadata files."""

import argparse
import asyncio
import hashlib
import random
import statistics
import sys
import tempfile
import time
import zipfile
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from benchmarks.catalog import Catalog
from benchmarks.errors import require
from benchmarks.installers import time_install
from benchmarks.paths import BIN, WORK
from benchmarks.processes import MIB, become_client, free_port, isolated, run, run_main
from benchmarks.projects import ProjectSet
from benchmarks.servers import Wheelgate

PLATFORMS = ("macosx_11_0_arm64", "manylinux_2_17_aarch64", "manylinux_2_17_x86_64", "win_amd64")


def write_wheel(path: Path, requires: list[str], size: int, members: int) -> None:
    name, version, tag = path.stem.split("-", 2)
    info, chance = f"{name}-{version}.dist-info", random.Random(path.name)
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(members):
            archive.writestr(f"{name}/package/data_{number}", chance.randbytes(size // members))
        metadata = "\n".join(["Metadata-Version: 2.1", *fields, "", chance.randbytes(2000).hex()])
        archive.writestr(f"{info}/METADATA", metadata, zipfile.ZIP_DEFLATED)
        archive.writestr(
            f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
        )
        # As long as a real one, which lies between the metadata and the zip's directory.
        record = [f"{each},sha256={chance.randbytes(32).hex()}," for each in archive.namelist()]
        archive.writestr(f"{info}/RECORD", "\n".join(record), zipfile.ZIP_DEFLATED)


def make_projects(folder: Path, count: int) -> ProjectSet:
    """A tree of dependencies: mostly small pure wheels, and a fifth large native ones."""
    catalog, chance = Catalog(folder).create(), random.Random(0)
    for number in range(count):
        is_native = number % 5 == 4
        size = min(int(chance.lognormvariate(14.7 if is_native else 11.5, 1.3)), 40 * MIB)
        requires = [f"p{n}" for n in range(3 * number + 1, min(3 * number + 4, count))]
        for platform in PLATFORMS if is_native else ("any",):
            path = catalog.files / f"p{number}-1.0-py3-none-{platform}.whl"
            write_wheel(path, requires, size, 3 + size // (30_000 if is_native else 5000))
    return ProjectSet(["p0"], {f"p{number}": "1.0" for number in range(count)}, catalog)


class PlainUpstream:
    """HTML pages with hashes but no sizes or metadata files, and wheels that take ranges."""

    def __init__(self, files: Path, delay: float) -> None:
        self.traffic: Counter[str] = Counter()
        self.sizes: dict[str, int] = {}
        self._files, self._delay = files, delay
        self._connections: set[object] = set()
        self._pages: defaultdict[str, str] = defaultdict(str)
        for path in sorted(files.iterdir()):
            name, digest = path.name, hashlib.sha256(path.read_bytes()).hexdigest()
            self.sizes[name] = path.stat().st_size
            link = f'<a href="/files/{name}#sha256={digest}">{name}</a>'
            self._pages[f"/simple/{name.partition('-')[0]}/"] += link

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        is_new = request.protocol not in self._connections
        self._connections.add(request.protocol)
        self.traffic.update(requests=1, connections=int(is_new))
        await asyncio.sleep(self._delay * (1 + is_new))  # A handshake is a round trip too.
        if page := self._pages.get(request.path):
            return web.Response(text=f"<html><body>{page}</body></html>", content_type="text/html")
        if (name := request.path.removeprefix("/files/")) not in self.sizes:
            return web.Response(status=404)
        if request.method == "GET":
            self.traffic["bytes"] += len(range(self.sizes[name])[request.http_range])
        return web.FileResponse(self._files / name)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        runner, port = web.ServerRunner(web.Server(self.handle, access_log=None)), free_port()
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start()
            yield f"http://127.0.0.1:{port}/simple/"
        finally:
            await runner.cleanup()


class Gateway(Wheelgate):
    """The wheelgate of this environment, with default settings."""

    async def start(self, **env: str) -> None:
        self.bin = BIN
        await self._launch("wheelgate", "serve", "--port", self.port, **env)


@asynccontextmanager
async def cold_gateway(scratch: Path, upstream: str, **env: str) -> AsyncIterator[Gateway]:
    gateway = Gateway(scratch, upstream)
    try:
        await gateway.start(**env)
        await gateway.daemon.settle()
        yield gateway
    finally:
        gateway.close()


async def lock(
    index: str, wanted: list[str], scratch: Path, *options: str, **env: str
) -> tuple[float, str]:
    listed = scratch / "requirements.in"
    listed.write_text("\n".join(wanted))
    started = time.perf_counter()
    locked = await run(
        *(BIN / "uv", "pip", "compile", listed, "--universal", "--no-cache", "--no-config"),
        *("--no-header", "--no-annotate", "--default-index", index, *options),
        env=isolated(UV_PYTHON=sys.executable, TMPDIR=str(scratch), **env),
    )
    return time.perf_counter() - started, locked


async def on_loopback(options: argparse.Namespace, scratch: Path) -> None:
    projects = make_projects(scratch / "catalog", options.projects)
    upstream = PlainUpstream(projects.catalog.files, options.delay / 1000)
    seconds: defaultdict[str, list[float]] = defaultdict(list)
    traffic: dict[str, Counter[str]] = {}
    locks = set()

    async def measure(row: str, index: str, gateway: Gateway | None = None) -> None:
        upstream.traffic = traffic[row] = Counter()
        if (tool := row.split()[-1]) == "lock":
            took, locked = await lock(index, projects.requirements, scratch)
            locks.add(locked)
        else:
            took = await time_install(tool, index, projects, scratch)
        seconds[row].append(took)
        if gateway:
            await gateway.daemon.settle()  # What it fetches afterwards counts too.

    async with upstream.serving() as direct:
        for _ in range(options.rounds):
            await measure("direct lock", direct)
            async with cold_gateway(scratch, direct) as gateway:
                await measure("cold lock", gateway.simple, gateway)
                await measure("second lock", gateway.simple, gateway)
            for tool in ("pip", "uv") if options.installs else ():
                await measure(f"direct {tool}", direct)
                async with cold_gateway(scratch, direct) as gateway:
                    await measure(f"cold {tool}", gateway.simple, gateway)
    require(len(locks) == 1, "The locks differ")
    # A lock reads one wheel of each project.
    total = sum({name.partition("-")[0]: size for name, size in upstream.sizes.items()}.values())
    print(f"{options.projects} projects, {total / MIB:.0f} MiB, {options.delay} ms away")
    print(f"{'':12} {'seconds':>8} {'requests':>9} {'connections':>12} {'wheel bytes':>12}")
    for row, used in traffic.items():
        print(
            f"{row:12} {statistics.median(seconds[row]):8.2f} {used['requests']:9} "
            f"{used['connections']:12} {used['bytes'] / total:12.1%}"
        )


async def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.locking", description=__doc__)
    parser.add_argument("--installs", action="store_true", help="time cold pip and uv installs too")
    parser.add_argument("--projects", type=int, default=150)
    parser.add_argument("--delay", type=int, default=40, help="milliseconds for a round trip")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    become_client()
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        await on_loopback(options, Path(scratch))
    return 0


if __name__ == "__main__":
    run_main(main())
