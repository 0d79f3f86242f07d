"""Real pip, uv and twine."""

import shutil

import pytest

from tests.support.dists import wheel
from tests.support.programs import BIN, install, run

ACME = wheel("acme", requires=["lib"])


async def twine(gate, dist, cwd, **options):
    target = ["--repository-url", f"{gate.base}/main/", "-u", "__token__", "-p", gate.admin]
    return await run(BIN / "twine", "upload", *target, dist.save(cwd), cwd=cwd, **options)


async def test_a_private_wheel_and_its_public_dependency(serve, upstream, tmp_path):
    gate = await serve(pypi='ttl = "0s"')
    upstream.add(wheel("lib", "2.0"), wheel("acme", "99.0"))
    await twine(gate, ACME, tmp_path)
    for _ in ("with the upstream", "without it, after a restart"):
        for tool in ("pip", "uv"):
            installed = await install(tool, gate.index_url(), "acme", cwd=tmp_path)
            assert installed == {"acme": "1.0", "lib": "2.0"}
        await upstream.stop()
        await gate.restart()
    assert upstream.asked("acme") == []


async def test_publishers_can_run_twice_and_are_told_why_not(gate, tmp_path):
    target = ["--publish-url", f"{gate.base}/legacy/", "--token", gate.admin]
    await run(BIN / "uv", "publish", *target, ACME.save(tmp_path), cwd=tmp_path)
    await twine(gate, ACME, tmp_path)
    refused = await twine(gate, wheel("acme", salt="x"), tmp_path, check=False)
    assert (refused.code, "File already exists" in refused.out) == (1, True)


@pytest.mark.field_case(29, 33)
async def test_a_frozen_sync_works_on_an_empty_cache(gate, upstream, tmp_path):
    upstream.add(wheel("lib"))
    project = tmp_path / "project"
    project.mkdir()
    (project / ".netrc").write_text(f"machine 127.0.0.1 login __token__ password {gate.admin}")
    (project / "pyproject.toml").write_text(
        '[project]\nname = "app"\nversion = "1"\ndependencies = ["lib"]\n'
        f'[[tool.uv.index]]\nurl = "{gate.index_url(token=None)}"\ndefault = true\n'
    )
    await run(BIN / "uv", "lock", cwd=project)
    await gate.stop()
    shutil.rmtree(gate.data)
    gate.admin = None
    await gate.start()
    (project / ".netrc").write_text(f"machine 127.0.0.1 login __token__ password {gate.admin}")
    await run(BIN / "uv", "sync", "--frozen", cwd=project)
    assert list(project.glob(".venv/lib/*/site-packages/lib-1.0.dist-info"))


@pytest.mark.field_case(27)
@pytest.mark.parametrize(
    ("tool", "option"), [("uv", "--exclude-newer"), ("pip", "--uploaded-prior-to")]
)
async def test_clients_can_cut_off_by_upload_time(gate, upstream, tmp_path, tool, option):
    upstream.add(wheel("lib"))
    upstream.add(wheel("lib", "2.0"), upload_time="2999-01-01T00:00:00Z")
    await gate.publish(ACME)
    cutoff = f"{option}=2900-01-01T00:00:00Z"
    assert await install(tool, gate.index_url(), cutoff, "acme", cwd=tmp_path) == {
        "acme": "1.0",
        "lib": "1.0",
    }


async def test_uv_reads_wheels_by_range_where_there_is_no_metadata(gate, upstream, tmp_path):
    upstream.add(wheel("lib", size=400_000), core_metadata=None, size=None)
    assert await install("uv", gate.index_url(), "lib", cwd=tmp_path) == {"lib": "1.0"}
    assert len(upstream.asked(".whl")) == 1
