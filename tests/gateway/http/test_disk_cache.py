"""Rendered pages on disk are used only while they are right."""

import asyncio
import json
import time

import pytest

from tests.support.dists import wheel
from tests.support.programs import eventually
from wheelgate.core.times import iso
from wheelgate.formats import simple_render

ONE, TWO = wheel("lib", "1.0"), wheel("lib", "2.0")
POLICY = "[index.pypi.policy]\n"


@pytest.fixture
def rendered(monkeypatch):
    names, real = [], simple_render.page_json
    monkeypatch.setattr("wheelgate.gateway.http.disk_cache.WRITE_DELAY", 0)
    monkeypatch.setattr(
        simple_render, "page_json", lambda page, *rest: names.append(page.name) or real(page, *rest)
    )
    return names


async def test_pages_that_do_not_fit_in_memory_are_rendered_once(serve, upstream, rendered):
    names = [f"lib{number}" for number in range(30)]
    upstream.add(*map(wheel, names))
    gate = await serve(top='memory_cache = "16KiB"')
    first = [(await gate.simple(name)).body for name in names]
    await eventually(lambda: len(list(gate.data.glob("pages/*/*"))) == len(names))
    await asyncio.sleep(0.05)
    assert [(await gate.simple(name)).body for name in names] == first
    assert (await gate.simple("lib0", token=None)).status == 401
    await gate.restart()
    assert [(await gate.simple(name)).body for name in names] == first
    assert rendered == names
    await gate.act("hide", "lib3", "main")
    assert await gate.files("lib3") == {}
    for path in gate.data.glob("pages/*/*"):
        path.write_bytes(path.read_bytes().replace(b"Vary", b"Vory", 1))
    replies = [await gate.simple(name) for name in names[4:]]
    assert [(reply.body, "Vary" in reply.headers) for reply in replies] == [
        (body, True) for body in first[4:]
    ]


def advisory(project):
    affected = {"package": {"ecosystem": "PyPI", "name": project}, "versions": ["2.0"]}
    return json.dumps({"id": "MAL-1", "affected": [affected]})


@pytest.mark.parametrize("change", ["page", "hide", "upload", "policy", "advisory"])
async def test_a_change_while_the_server_is_down_shows(serve, upstream, tmp_path, change):
    upstream.add(ONE, TWO)
    (tmp_path / "osv.json").write_text(advisory("other"))
    gate = await serve(more=f'{POLICY}advisories = "{tmp_path}/osv.json"')
    assert await gate.versions("lib") == ["1.0", "2.0"]
    await gate.stop()
    assert len(list(gate.data.glob("pages/*/*"))) == 1
    if change == "page":
        upstream.remove(TWO)
        await gate.command("refresh", "pypi", "lib")
    elif change == "hide":
        await gate.command("hide", "main", "lib", "2.0")
    elif change == "upload":
        await gate.command("import", "local", ONE.save(tmp_path / "wheels").parent)
    elif change == "policy":
        gate.file.write_text(gate.file.read_text() + 'deny = ["lib>1"]')
    else:
        (tmp_path / "osv.json").write_text(advisory("lib"))
    await gate.start()
    assert await gate.versions("lib") == ["1.0"]


async def test_a_cooldown_ends_across_a_restart(serve, upstream, rendered):
    gate = await serve(more=f'{POLICY}min_age = "1h"')
    upstream.add(ONE)
    upstream.add(TWO, upload_time=iso(time.time() - 3600 + 2))
    assert await gate.versions("lib") == ["1.0"]
    await gate.restart()
    await gate.versions("lib")

    async def is_listed():
        return "2.0" in await gate.versions("lib")

    await eventually(is_listed)
    assert rendered == ["lib", "lib"]
