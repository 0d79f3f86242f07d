"""Locking with real uv against an offline gateway, after `prefetch --universal`."""

import tomllib

import pytest

from tests.airgap.commands import blob_of, report
from tests.airgap.test_prefetch import fetch
from tests.support.dists import wheel
from tests.support.gateway import standard
from tests.support.programs import BIN, run

PROJECT = """[project]
name = "app"
version = "1"
requires-python = ">=3.10"
dependencies = ["speed"]
"""


@pytest.mark.parametrize("through", ["store", "bundle"])
async def test_uv_adds_a_package_that_another_input_delivered(gap, upstream, tmp_path, through):
    requires = ["tint; os_name == 'nt'", "backport; python_version < '3.11'"]
    speed = [wheel("speed", tag=f"py3-none-{p}") for p in ("any", "win_amd64")]
    tint = wheel("tint", requires=["console"])
    elsewhere = [speed[1], tint, wheel("console", tag="py3-none-win_amd64"), wheel("backport")]
    upstream.add(speed[0], wheel("tester", "1.0", requires), *elsewhere)
    near, app = gap.near, tmp_path / "app"
    app.mkdir()
    (app / "pyproject.toml").write_text(PROJECT)

    async def uv(gate, *arguments):
        await run(BIN / "uv", *arguments, cwd=app, env={"UV_INDEX_URL": gate.index_url("pypi")})

    await uv(near, "lock")
    upstream.add(wheel("tester", "2.0"), wheel("speed", "2.0"))
    assert await near.is_ok(wheel("tester", "2.0").path("pypi") + ".metadata")
    result = await fetch(near, "tester<2", app, "--universal")
    described = sorted(file[2] for file in result["universal"]["files"])
    assert described == sorted(f"{dist.filename}.metadata" for dist in elsewhere)
    assert not any(blob_of(near, dist).exists() for dist in elsewhere)
    await fetch(near, "tester<2", app, "--universal", "--check")

    if through == "bundle":
        await gap.carry("1.tar")
    else:
        await near.restart(standard(upstream.url, top="offline = true"))
    await uv(gap.far if through == "bundle" else near, "add", "tester")
    locked = tomllib.loads((app / "uv.lock").read_text())["package"]
    assert {p["name"]: (p["version"], len(p["wheels"])) for p in locked if "wheels" in p} == {
        "speed": ("1.0", 2),
        **dict.fromkeys(["tester", "tint", "console", "backport"], ("1.0", 1)),
    }
    await run(app / ".venv/bin/python", "-c", "import speed, tester", cwd=app)


async def test_a_wheel_with_only_metadata_never_displaces_a_delivered_one(gate, upstream):
    upstream.add(wheel("tint", "1.0"), new := wheel("tint", "2.0", ["dye"]), dye := wheel("dye"))
    await fetch(gate, "tint; os_name == 'nt'", "--universal")
    assert not blob_of(gate, new).exists()
    await fetch(gate, "tint==1.0")
    assert blob_of(gate, new).exists()
    assert blob_of(gate, dye).exists()


async def test_what_another_platform_lacks_is_missing(gate):
    (gate.folder / "r.txt").write_text("tint; os_name == 'nt'")
    result = await report(gate, "prefetch", "r.txt", "--universal", code=1)
    assert "tint" in result["universal"]["missing"][0]


async def test_an_upstream_without_metadata_files_is_read_by_range(gate, upstream):
    upstream.add(large := wheel("tint", tag="py3-none-win_amd64", size=300_000), core_metadata=None)
    result = await fetch(gate, "tint; os_name == 'nt'", "--universal")
    assert result["universal"]["files"] == [["pypi", "tint", f"{large.filename}.metadata"]]
    assert not blob_of(gate, large).exists()
    await fetch(gate, "tint; os_name == 'nt'", "--universal", "--check")
