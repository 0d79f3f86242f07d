import asyncio
import re
import socket
import sqlite3
from contextlib import closing

import pytest

from tests.support.dists import wheel
from tests.support.programs import WHEELGATE, eventually, install, run
from tests.support.upstream import sending


async def refusal(*arguments, cwd):
    ran = await run(WHEELGATE, "serve", *arguments, cwd=cwd, check=False)
    assert (ran.code, ran.err.count("\n")) == (1, 1), ran.err
    return ran.err


async def test_a_first_start_prints_a_line_that_works(serve, upstream, tmp_path):
    upstream.add(wheel("requests"))
    gate = await serve("", process=True, env={"WHEELGATE_UPSTREAM": upstream.url})
    url, name = re.search(r"pip install --index-url (\S+) (\S+)", gate.log).groups()
    assert await install("pip", url, name, cwd=tmp_path) == {"requests": "1.0"}
    saved = gate.data / "admin-token"
    assert (str(saved) in gate.log, saved.stat().st_mode & 0o777) == (True, 0o600)
    assert (await gate.upload(wheel("acme"), token=saved.read_text().strip())).status == 200
    await gate.restart()
    assert "admin token" not in gate.log


async def test_a_download_finishes_through_a_shutdown(serve, upstream):
    gate = await serve(process=True)
    dist, rest = wheel("lib", size=100_000), asyncio.Event()
    upstream.add(dist)
    upstream.script(upstream.path(dist), sending(dist.data, upto=100, gate=rest))
    response = await gate.open("GET", dist.path("main"))
    gate.process.terminate()
    await asyncio.sleep(0.2)
    rest.set()
    assert await response.read() == dist.data
    assert await gate.process.wait() == 0


async def test_a_failed_start_is_one_sentence(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "already in use" in await refusal("--port", busy.getsockname()[1], cwd=tmp_path)
    (tmp_path / "file").touch()
    assert "data directory" in await refusal("--port", 0, "--data-dir", "file/data", cwd=tmp_path)
    (tmp_path / "bad.toml").write_text("prot = 1")
    assert "'prot'" in await refusal("--config", "bad.toml", cwd=tmp_path)


async def test_newer_data_is_refused_untouched(gate):
    await gate.stop()
    with closing(sqlite3.connect(gate.data / "wheelgate.db")) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")

    def contents():
        return {path: path.read_bytes() for path in gate.data.rglob("*") if path.is_file()}

    before = contents()
    assert "newer wheelgate" in await refusal("--port", 0, cwd=gate.folder)
    assert contents() == before


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.services)])
async def test_a_draining_server_is_not_ready_and_still_serves(serve, upstream, workers):
    upstream.add(wheel("demo", "1.0"))
    gate = await serve(top=f'drain_delay = "2s"\nworkers = {workers}', process=True)
    for _ in range(2):
        assert "Connection" not in (await gate.simple("demo")).headers

    async def is_draining():
        return (await gate.get("/-/ready")).status == 503

    gate.process.terminate()
    await eventually(is_draining)
    await asyncio.sleep(0.3)  # For the other worker.
    for project, status in (("demo", 200), ("demo", 200), ("demo", 200), ("absent", 404)):
        page = await gate.simple(project)
        assert (page.status, page.headers["Connection"]) == (status, "close")
    assert await gate.process.wait() == 0
