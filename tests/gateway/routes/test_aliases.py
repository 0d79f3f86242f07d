"""An index under the paths of the server that it replaces."""

import base64

import aiohttp
import pytest

from tests.support.dists import sdist, wheel
from tests.support.programs import BIN, Service, free_port, install, run, tool
from wheelgate.core.errors import ConfigError

NEXUS, ARTIFACTORY = "/repository/all", "/artifactory/api/pypi/all"
ALIASES = f'aliases = ["{NEXUS}/", "{ARTIFACTORY}", "/team/dev/", "/"]'


async def test_pages_uploads_and_files_answer_at_old_paths(serve, upstream, tmp_path):
    upstream.add(public := sdist("public-thing"))
    gate = await serve(main=ALIASES, pypi='aliases = ["/team/dev/pypi/"]')
    for number, path in enumerate((f"{NEXUS}/", ARTIFACTORY, "/team/dev/", "/")):
        ours = wheel("acme", f"{number}+cpu")
        assert (await gate.upload(ours, path=path)).status == 200
    for folder in (
        *(f"{NEXUS}/packages/acme/1", f"{ARTIFACTORY}/packages/packages/ab/cd", ARTIFACTORY),
        *("/team/dev/+f/abc/0123456789abc", "/team/dev/%2Bf/abc/0", "/packages", "/index/acme"),
    ):
        for dist in (ours, public):
            name = dist.filename.replace("+", "%2B")
            assert (await gate.get(f"{folder}/{name}")).body == dist.data
        assert (await gate.get(f"{folder}/{ours.filename}.metadata")).body == ours.metadata
    for path in (f"{NEXUS}/simple", "/team/dev/+simple/", "/team/dev", "/simple/"):
        url = gate.index_url().replace("/main/simple/", path)
        assert await install("uv", url, "acme", cwd=tmp_path) == {"acme": "3+cpu"}
    assert ">acme<" in (await gate.get("/team/dev/+simple/")).text
    assert upstream.asked("acme") == []
    assert await gate.is_ok(f"/team/dev/pypi/+f/1/2/{public.filename}", token=None)
    assert "<html" in (await gate.get("/")).text
    assert (await gate.get(f"{NEXUS}-other/simple/acme/")).status == 404


async def test_an_alias_has_its_indexs_access_and_policy(serve, upstream):
    upstream.add(denied := wheel("denied"), namesake := wheel("acme", "9.0"))
    gate = await serve(main=f'{ALIASES}\npolicy.deny = ["denied"]')
    await gate.publish(ours := wheel("acme"))
    for path in (f"{NEXUS}/x/{ours.filename}", f"/packages/{ours.filename}", f"{NEXUS}/acme/"):
        statuses = [(await gate.get(path, token=each)).status for each in (..., ..., None)]
        assert statuses == [200, 200, 401]
    assert (await gate.get(f"{NEXUS}/x/{denied.filename}")).status == 403
    assert (await gate.get(f"{NEXUS}/x/{namesake.filename}")).status == 404
    assert (await gate.upload(wheel("new"), path=f"{NEXUS}/", token=None)).status == 401


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        ({"main": 'aliases = ["repository"]'}, "is not a path"),
        ({"main": 'aliases = ["/a/../b"]'}, "is not a path"),
        ({"main": 'aliases = ["/-/api"]'}, "uses itself"),
        ({"main": 'aliases = ["/local/"]'}, "uses itself"),
        ({"local": 'aliases = ["/"]'}, "set default_index"),
        ({"local": 'aliases = ["/a"]', "main": 'aliases = ["/a/"]'}, "more than one index"),
        ({"local": 'aliases = ["/a"]\nexposed = false'}, "exposed = false"),
    ],
)
async def test_an_alias_that_cannot_work_is_refused(serve, lines, problem):
    with pytest.raises(ConfigError, match=problem):
        await serve(**lines)


async def test_a_follower_has_pypis_path_for_the_same_bytes_only(serve, upstream):
    upstream.add(dist := wheel("demo"))
    follower = f'follow = "{upstream.url}"\nprojects = ["demo"]'
    gate = await serve(f'default_index = "copy"\n[index.copy]\n{follower}')
    await gate.running.app.indexes.follower("copy").sync()
    assert (await gate.get(upstream.path(dist))).body == dist.data
    assert (await gate.get(f"/packages/00/00/{'0' * 60}/{dist.filename}")).status == 404


async def lock_and_move(serve, upstream, folder, old, index_url, dependencies, **lines):
    """Locks against the old server, imports it, and installs from a gateway at its address."""
    (folder / "pyproject.toml").write_text(
        f'[project]\nname = "app"\nversion = "1"\ndependencies = {dependencies}\n'
        f'[[tool.uv.index]]\nurl = "{index_url}"\ndefault = true'
    )
    await run(BIN / "uv", "lock", cwd=folder)
    lock = (folder / "uv.lock").read_text()
    gate = await serve(**lines)
    await gate.command("import", "local", index_url)
    old.stop()
    gate.port = old.port
    await gate.restart()
    for flag in ("--frozen", "--locked"):
        ran = await run(BIN / "uv", "sync", "--reinstall", flag, cwd=folder)
        assert f"Installed {len(dependencies)} package" in ran.err
    assert (folder / "uv.lock").read_text() == lock
    return lock


@pytest.mark.services
async def test_a_lock_from_pypiserver_installs_after_the_move(serve, upstream, tmp_path):
    wheel("Acme.Lib", "1.0+cpu").save(tmp_path / "packages")
    port, program = free_port(), tool("pypiserver", "pypi-server")
    options = "-i", "127.0.0.1", "-p", port, "--disable-fallback", "packages"
    lines = {"local": "anonymous_read = true", "main": 'aliases = ["/"]'}
    with Service(port, program, "run", *options, cwd=tmp_path) as old:
        url = f"http://127.0.0.1:{port}/simple/"
        lock = await lock_and_move(serve, upstream, tmp_path, old, url, ["acme-lib"], **lines)
    assert f"{port}/packages/" in lock


@pytest.mark.services
async def test_a_lock_from_devpi_installs_after_the_move(serve, upstream, tmp_path):
    upstream.add(wheel("public"))
    port, data, ours = free_port(), ("--serverdir", tmp_path / "devpi"), wheel("acme", "2.0+x")
    await run(tool("devpi", "devpi-init"), *data, "--no-root-pypi", cwd=tmp_path)
    server = tool("devpi", "devpi-server"), *data, "--host", "127.0.0.1", "--port", port
    base = f"http://127.0.0.1:{port}/root"
    login = {"Authorization": "Basic " + base64.b64encode(b"root:").decode()}
    lines = {
        "local": "anonymous_read = true",
        "main": 'aliases = ["/root/dev/"]',
        "pypi": 'aliases = ["/root/pypi/"]',
    }
    with Service(port, *server, cwd=tmp_path) as old:
        async with aiohttp.ClientSession(headers=login, raise_for_status=True) as devpi:
            await devpi.put(f"{base}/pypi", json={"type": "mirror", "mirror_url": upstream.url})
            await devpi.put(f"{base}/dev", json={"bases": ["root/pypi"]})
            fields = {":action": "file_upload", "name": ours.name, "version": ours.version}
            form = aiohttp.FormData(fields, quote_fields=False)
            form.add_field("content", ours.data, filename=ours.filename)
            await devpi.post(f"{base}/dev/", data=form)
        url, wanted = f"{base}/dev/+simple/", ["acme", "public"]
        lock = await lock_and_move(serve, upstream, tmp_path, old, url, wanted, **lines)
    assert ("/root/dev/+f/" in lock, "/root/pypi/+f/" in lock) == (True, True)
