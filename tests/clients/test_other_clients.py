"""Every installer and publisher that the docs list, through a private overlay."""

import pytest

from tests.support.dists import wheel
from tests.support.programs import BIN, run, tool

pytestmark = pytest.mark.services
ACME, LIB = wheel("acme", requires=["lib"]), wheel("lib", "2.0")
PROJECT = """[project]
name = "app"
version = "1.0"
requires-python = ">=3.11"
dependencies = ["acme"]
"""


@pytest.fixture
async def project(gate, upstream, tmp_path):
    upstream.add(LIB, wheel("acme", "99.0"))
    await gate.publish(ACME)
    folder = tmp_path / "app"
    folder.mkdir()
    await run(BIN / "uv", "venv", cwd=folder)
    yield folder
    assert upstream.asked("acme") == []


def holds_both(project, lock=None):
    installed = {path.stem for path in project.glob(".venv/lib/*/site-packages/*.dist-info")}
    locked = lock is None or all(d.sha256 in (project / lock).read_text() for d in (ACME, LIB))
    return locked and installed >= {"acme-1.0", "lib-2.0"}


async def test_pip_23_0(gate, project):
    await run(
        tool("pip-23", "pip"),
        "install",
        "-t",
        ".venv/lib/old/site-packages",
        "-i",
        gate.index_url(),
        "acme",
        cwd=project,
    )
    assert holds_both(project)


async def test_pip_lock(gate, project):
    await run(BIN / "pip", "lock", "-i", gate.index_url(), "acme", cwd=project)
    (project / ".netrc").write_text(f"machine 127.0.0.1 login x password {gate.admin}")
    await run(BIN / "uv", "pip", "sync", "-p", ".venv", "pylock.toml", cwd=project)
    assert holds_both(project, "pylock.toml")


async def test_poetry(gate, project):
    source = f'[[tool.poetry.source]]\nname = "gate"\nurl = "{gate.index_url(token=None)}"\n'
    (project / "pyproject.toml").write_text(PROJECT + source)
    (project / "app.py").touch()
    env = {
        "POETRY_HTTP_BASIC_GATE_USERNAME": "__token__",
        "POETRY_HTTP_BASIC_GATE_PASSWORD": gate.admin,
        "POETRY_REPOSITORIES_GATE_URL": f"{gate.base}/main/",
    }
    for command in (["lock"], ["install", "--no-root"], ["publish", "--build", "-r", "gate"]):
        await run(tool("poetry", "poetry"), *command, cwd=project, env=env)
    assert holds_both(project, "poetry.lock")
    assert set(await gate.files("app")) == {"app-1.0-py3-none-any.whl", "app-1.0.tar.gz"}


async def test_pdm(gate, project):
    source = f'[[tool.pdm.source]]\nname = "pypi"\nurl = "{gate.index_url()}"\n'
    (project / "pyproject.toml").write_text(f"{PROJECT}[tool.pdm]\ndistribution = false\n{source}")
    for command in ("lock", "sync"):
        await run(tool("pdm", "pdm"), command, cwd=project, env={"PDM_CHECK_UPDATE": "false"})
    assert holds_both(project, "pdm.lock")


async def test_pipenv(gate, project):
    source = (
        f'[[source]]\nname = "gate"\nurl = "{gate.index_url().rstrip("/")}"\nverify_ssl = false\n'
    )
    (project / "Pipfile").write_text(f'{source}[packages]\nacme = "*"\n')
    for command in ("lock", "sync"):
        await run(tool("pipenv", "pipenv"), command, cwd=project)
    assert holds_both(project, "Pipfile.lock")
