import os
from pathlib import Path

import pytest

from gateway.tuning import import_aiohttp
from store import pages
from tests.support.dists import wheel


@pytest.mark.parametrize(("given", "used"), [(None, "malloc"), ("pymalloc", "pymalloc")])
async def test_the_server_takes_the_system_allocator_unless_told(serve, monkeypatch, given, used):
    monkeypatch.delenv("PYTHONMALLOC", raising=False)
    gate = await serve(process=True, env={"PYTHONMALLOC": given} if given else {})
    variables = Path(f"/proc/{gate.process.pid}/environ").read_text().split("\0")
    assert f"PYTHONMALLOC={used}" in variables


@pytest.mark.parametrize("trusted", [None, "company.pem"])
def test_importing_aiohttp_leaves_the_trust_store_as_it_was(monkeypatch, trusted):
    monkeypatch.setenv("SSL_CERT_FILE", trusted or "")
    if trusted is None:
        monkeypatch.delenv("SSL_CERT_FILE")
    import_aiohttp()
    assert os.environ.get("SSL_CERT_FILE") == trusted


async def test_a_large_page_is_not_read_again_for_each_file(serve, upstream, monkeypatch):
    dists = [wheel("wide", f"1.{number}") for number in range(200)]
    upstream.add(*dists)
    gate, loads, load = await serve(top='memory_cache = "1MiB"'), [], pages.load
    monkeypatch.setattr(pages, "load", lambda *given: loads.append(given) or load(*given))
    for dist in dists[:3]:
        assert (await gate.get(dist.path("main"))).body == dist.data
    assert loads == []
