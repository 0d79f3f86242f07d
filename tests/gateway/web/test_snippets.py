"""The set-up snippets, given to the clients that they are for."""

import pytest

from tests.gateway.web.visitor import signed_in
from tests.support.dists import wheel
from tests.support.programs import BIN, run, tool

PROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["acme"]\n'


async def snippet(gate, client, path="/"):
    page = await (await signed_in(gate)).get(path)
    panels = dict(zip(page.texts(".tabs label"), page.tree.css(".panel"), strict=True))
    return panels[client].css_first("pre").text()


async def test_twine_and_uv(gate, tmp_path):
    wheel("acme").save(tmp_path / "dist")
    env = {"TOKEN": gate.admin, "PATH": f"{BIN}:/bin"}
    await run("sh", "-c", await snippet(gate, "twine"), cwd=tmp_path, env=env)

    (tmp_path / "pyproject.toml").write_text(PROJECT + await snippet(gate, "uv"))
    env = {"UV_INDEX_MAIN_USERNAME": "__token__", "UV_INDEX_MAIN_PASSWORD": gate.admin}
    await run(BIN / "uv", "lock", cwd=tmp_path, env=env)
    assert wheel("acme").sha256 in (tmp_path / "uv.lock").read_text()


async def test_views(gate, upstream, tmp_path):
    upstream.add(wheel("lib"))
    upstream.add(wheel("lib", "2.0"), upload_time="2026-10-02T00:00:00Z")
    script = (await snippet(gate, "Views")).replace("PROJECT", "lib --dry-run")
    env = {"TOKEN": gate.admin, "PATH": f"{BIN}:/bin"}
    lines = (await run("sh", "-ec", script, cwd=tmp_path, env=env)).out.splitlines()
    assert [line.split()[-1] for line in lines if "Would" in line] == ["lib-2.0", "lib-1.0"]
    page = await (await signed_in(gate)).get("/")
    assert "Locking needs the full index" in page.texts(".panel p")[-1]


@pytest.mark.services
@pytest.mark.parametrize(("index", "name"), [("main", "acme"), ("pypi", "lib")])
async def test_bandersnatch(gate, upstream, tmp_path, index, name):
    await gate.publish(wheel("acme"))
    upstream.add(wheel("lib"))
    text = await snippet(gate, "bandersnatch", f"/-/indexes/{index}")
    text = text.replace("TOKEN", gate.admin).replace("/srv/mirror", str(tmp_path / "mirror"))
    (tmp_path / "b.conf").write_text(text)
    await run(tool("bandersnatch-8", "bandersnatch"), "-c", "b.conf", "mirror", cwd=tmp_path)
    assert [path.name for path in (tmp_path / "mirror").rglob("*.whl")] == [wheel(name).filename]


@pytest.mark.services
async def test_poetry(gate, tmp_path):
    await gate.publish(wheel("acme"))
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    env = {"TOKEN": gate.admin, "PATH": f"{BIN}:{tool('poetry', 'poetry').parent}:/bin"}
    script = f"{await snippet(gate, 'Poetry')}\npoetry lock"
    await run("sh", "-ec", script, cwd=tmp_path, env=env | {"VIRTUAL_ENV": str(BIN.parent)})
    assert wheel("acme").sha256 in (tmp_path / "poetry.lock").read_text()
