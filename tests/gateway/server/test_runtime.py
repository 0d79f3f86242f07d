import sys
from pathlib import Path

import pytest

from tests.support.dists import wheel
from tests.support.programs import Authority, run
from wheelgate.store.tables import pages


@pytest.mark.parametrize(("given", "used"), [(None, "malloc"), ("pymalloc", "pymalloc")])
async def test_the_server_takes_the_system_allocator_unless_told(serve, monkeypatch, given, used):
    monkeypatch.delenv("PYTHONMALLOC", raising=False)
    gate = await serve(process=True, env={"PYTHONMALLOC": given} if given else {})
    variables = Path(f"/proc/{gate.process.pid}/environ").read_text().split("\0")
    assert f"PYTHONMALLOC={used}" in variables


async def test_the_trust_store_is_not_hidden_from_any_library(tmp_path):
    script = (
        "from wheelgate.gateway.cli import cli\n"
        "cli(['explain', 'pypi', 'x', '--data-dir', 'd'], standalone_mode=False)\n"
        "from aiohttp.connector import _SSL_CONTEXT_VERIFIED as context\n"
        "print(context.cert_store_stats()['x509_ca'])"
    )
    env = {"SSL_CERT_FILE": str(Authority(tmp_path).ca_file), "WHEELGATE_OFFLINE": "true"}
    ran = await run(sys.executable, "-c", script, cwd=tmp_path, env=env)
    assert ran.out.split()[-1] == "1"


async def test_a_large_page_is_not_read_again_for_each_file(serve, upstream, monkeypatch):
    dists = [wheel("wide", f"1.{number}") for number in range(200)]
    upstream.add(*dists)
    gate, loads, load = await serve(top='memory_cache = "1MiB"'), [], pages.load
    monkeypatch.setattr(pages, "load", lambda *given: loads.append(given) or load(*given))
    for dist in dists[:3]:
        assert (await gate.get(dist.path("main"))).body == dist.data
    assert loads == []
