import json
import re
from pathlib import Path
from urllib.parse import urljoin

import pytest

from tests.airgap.commands import report, wheelgate
from tests.clients.test_bandersnatch import Mirror
from tests.support.dists import sdist, wheel
from tests.support.programs import free_port, install
from tests.support.services import nginx
from wheelgate.formats.pep381 import is_signed, read_public_key
from wheelgate.services.static_export.tree import Tree


def listed(tree, project):
    return json.loads((tree / "simple" / project / "index.v1_json").read_text())


def held(tree):
    return {p.name: p for p in (tree / "packages").rglob("*") if p.is_file()}


def stamps(tree):
    files = (p for p in tree.rglob("*") if p.is_file() and p.name != "last-modified")
    return {p: p.stat().st_mtime_ns for p in files if ".wheelgate" not in p.parts}


async def test_the_tree_holds_what_is_offered_and_stored(gate, upstream, tmp_path):
    tree, ours = tmp_path / "tree", wheel("acme", "1.0+cpu")
    used, unused, namesake = wheel("lib", "1.0"), wheel("lib", "2.0"), wheel("acme", "9.0")
    upstream.add(used, unused, namesake)
    for dist in (used, namesake):
        assert await gate.is_ok(dist.path("pypi"))
    await gate.publish(ours)
    asked = len(upstream.requests)

    said = await wheelgate(gate, "export", "main", tree)
    assert "1 private projects, such as acme" in said.err
    assert len(upstream.requests) == asked
    assert set(held(tree)) == {d.filename + end for d in (ours, used) for end in ("", ".metadata")}
    for dist in (ours, used):
        (file,) = listed(tree, dist.project)["files"]
        path = Path(urljoin(f"{tree}/simple/{dist.project}/", file["url"]))
        assert path == Path(f"{tree}{upstream.path(dist)}")
        assert (path.read_bytes(), Path(f"{path}.metadata").read_bytes()) == (
            dist.data,
            dist.metadata,
        )
        assert (path.stat().st_nlink, path.stat().st_mode & 0o777) == (2, 0o444)
    key = read_public_key((tree / "serverkey").read_text())
    html = (tree / "simple/lib/index.html").read_bytes()
    assert is_signed(key, html, (tree / "serversig/lib").read_bytes())

    before = stamps(tree)
    assert (await report(gate, "export", "main", tree))["added"] == 0
    assert stamps(tree) == before
    assert (await report(gate, "export", "pypi", tmp_path / "public"))["private"] == []


async def test_withdrawals_are_carried_and_other_files_stay(gate, upstream, tmp_path):
    tree, public = tmp_path / "tree", wheel("lib")
    upstream.add(public)
    await gate.get(public.path("pypi"))
    await gate.publish(sdist("acme", "1.0"), sdist("acme", "2.0"))
    await wheelgate(gate, "export", "main", tree)
    serial = listed(tree, "acme")["meta"]["_last-serial"]
    (tree / "simple/lib/notes.txt").write_text("mine")

    await gate.act("delete", "acme", version="1.0")
    await wheelgate(gate, "block", "lib", "--reason", "bad")
    assert (await report(gate, "export", "main", tree))["removed"] == 2
    assert set(held(tree)) == {"acme-2.0.tar.gz"}
    assert listed(tree, "acme")["meta"]["_last-serial"] > serial
    assert [p.name for p in (tree / "simple/lib").iterdir()] == ["notes.txt"]
    assert [each["name"] for each in listed(tree, "")["projects"]] == ["acme"]

    assert "tree of the index main" in (await wheelgate(gate, "export", "local", tree, code=1)).err
    (tmp_path / "theirs/simple").mkdir(parents=True)
    said = await wheelgate(gate, "export", "local", tmp_path / "theirs", code=1)
    assert "no export wrote" in said.err


@pytest.mark.parametrize("copy", [False, True])
async def test_damage_to_the_tree_is_mended_or_noticed(gate, tmp_path, copy):
    tree, dist = tmp_path / "tree", wheel("acme")
    await gate.publish(dist)
    command = "export", "local", tree, *["--copy"] * copy
    await wheelgate(gate, *command)
    path = held(tree)[dist.filename]
    path.chmod(0o644)
    path.write_bytes(dist.data[::-1])
    await wheelgate(gate, "check", code=0 if copy else 1)
    await wheelgate(gate, *command, code=0 if copy else 1)
    assert path.read_bytes() == dist.data if copy else not path.exists()


async def test_an_export_that_died_lists_nothing_absent_and_leaves_nothing(
    gate, tmp_path, monkeypatch
):
    tree, place = tmp_path / "tree", Tree._place

    def only_files(self, staged, path):
        if path.startswith("simple/"):
            raise OSError(28, "No space left on device")
        place(self, staged, path)

    await gate.publish(sdist("acme"))
    with monkeypatch.context() as patch:
        patch.setattr(Tree, "_place", only_files)
        assert "No space" in (await wheelgate(gate, "export", "local", tree, code=1)).err
    assert held(tree)
    assert not (tree / "simple").exists()
    await gate.act("delete", "acme", version="1.0")
    await wheelgate(gate, "export", "local", tree)
    assert not held(tree)


@pytest.mark.services
@pytest.mark.parametrize("version", [6, 8])
async def test_real_clients_use_it_under_the_manuals_nginx(gate, upstream, tmp_path, version):
    tree, port, public = tmp_path / "tree", free_port(), wheel("lib")
    upstream.add(public, upload_time=None)
    await gate.get(public.path("pypi"))
    dists = wheel("Acme", "1.0+cpu", ["lib"]), sdist("tool")
    await gate.publish(*dists)
    url = f"http://127.0.0.1:{port}"
    await wheelgate(gate, "export", "main", tree, "--base-url", url)

    manual = (Path(__file__).parents[2] / "docs/static-mirror.md").read_text()
    http, server = re.search(r"```nginx\n(.*?)server \{(.*?)\}\n```", manual, re.DOTALL).groups()
    server = server.replace("8080", f"127.0.0.1:{port}").replace("/srv/mirror", str(tree))
    with nginx(tmp_path, port, server, http):
        for client in ("pip", "uv"):
            installed = await install(client, f"{url}/simple/", "acme", cwd=tmp_path)
            assert installed == {"acme": "1.0+cpu", "lib": "1.0"}
        async with gate.session.get(f"{url}/.wheelgate/tree.json") as response:
            assert response.status == 404
        mirror = Mirror(tmp_path, version, url, "api-method = simple" * (version == 6))
        first = await mirror.sync()
        assert mirror.files() == {dist.filename: dist.data for dist in (*dists, public)}

        await gate.publish(newer := wheel("Acme", "2.0"))
        await wheelgate(gate, "export", "main", tree)
        assert await mirror.sync() > first
        assert mirror.files()[newer.filename] == newer.data


@pytest.mark.parametrize("kind", ['follow = "{}"', 'upstream = "{}"\npublic = false'])
async def test_no_public_namesake_steps_in_for_an_unknown_owner(
    serve, upstream, new_upstream, tmp_path, kind
):
    private, namesake = await new_upstream(), wheel("acme")
    private.always = 503
    upstream.add(namesake)
    gate = await serve(
        more=f'[index.team]\n{kind.format(private.url)}\n[index.both]\nlayers = ["team", "pypi"]'
    )
    assert await gate.is_ok(namesake.path("pypi"))
    said = await wheelgate(gate, "export", "both", tmp_path / "tree", code=1)
    assert "acme is left as it was" in said.err
    assert not held(tmp_path / "tree")
