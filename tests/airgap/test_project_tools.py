"""Projects that real tools locked, prefetched as directories and installed with no upstream."""

import os
import sys

import pytest

from tests.airgap.commands import report
from tests.support.gateway import standard
from tests.support.programs import BIN, run, tool
from wheelgate.config.loading import pypi_url

pytestmark = pytest.mark.services
PROJECT = """[project]
name = "app"
version = "1"
requires-python = ">=3.11"
dependencies = ["six==1.16.0"]
"""
BUILD = '[build-system]\nrequires = ["{}"]\nbuild-backend = "{}"\n'
SOURCE = '[[{}]]\nname = "{}"\nurl = "URL"\nverify_ssl = true\n'
TOOLS = {
    "uv": (BUILD.format("hatchling", "hatchling.build"), ["sync", "--locked"]),
    "pdm": (BUILD.format("pdm-backend", "pdm.backend"), ["sync"]),
    "poetry": (
        BUILD.format("poetry-core", "poetry.core.masonry.api")
        + '[[tool.poetry.source]]\nname = "gate"\nurl = "URL"\n',
        ["install"],
    ),
    "pipenv": ("", ["sync"]),
}


@pytest.mark.parametrize("name", TOOLS)
async def test_a_project_installs_offline_after_prefetch(serve, tmp_path, name):
    trust = {key: os.environ[key] for key in ("SSL_CERT_FILE",) if key in os.environ}
    config, offline = standard(pypi_url()), standard(pypi_url(), top="offline = true")
    gate, near = await serve(config), await serve(config, env=trust)
    app, url = tmp_path / "app", gate.index_url("pypi", token=None)
    (app / "app").mkdir(parents=True)
    (app / "app" / "__init__.py").touch()
    settings, install = TOOLS[name]
    if name == "pipenv":
        pipfile = SOURCE.format("source", "gate") + '[packages]\nsix = "==1.16.0"\n'
        (app / "Pipfile").write_text(pipfile.replace("URL", url))
    else:
        (app / "pyproject.toml").write_text(PROJECT + settings.replace("URL", url))
    await run(BIN / "uv", "venv", cwd=app)

    async def client(home, *arguments):
        env = {"UV_DEFAULT_INDEX": url, "PDM_PYPI_URL": url, "PDM_CHECK_UPDATE": "0"}
        env |= {"HOME": str(tmp_path / home), "VIRTUAL_ENV": str(app / ".venv")}
        env |= {"PIP_INDEX_URL": url, "PIPENV_PYTHON": sys.executable}
        await run(BIN / "uv" if name == "uv" else tool(name, name), *arguments, cwd=app, env=env)

    await client("outside", "lock")
    await near.command("prefetch", app)
    # The same address, now with only what the other store was given.
    await gate.restart(f'data_dir = "{near.data}"\n{offline}')
    await client("inside", *install)
    modules = "six" if name == "pipenv" else "six, app"
    await run(app / ".venv/bin/python", "-c", f"import {modules}", cwd=gate.folder)
    assert await report(gate, "misses") == []
