"""Projects that were locked against PyPI, used as they are on a far side that has no route out."""

import json
import os
import shlex
import sys

import pytest

from tests.support.gateway import standard
from tests.support.programs import BIN, WHEELGATE, run, tool
from wheelgate.config.loading import pypi_url

pytestmark = pytest.mark.services

PYPROJECT = """
[project]
name = "app"
version = "1.0"
requires-python = ">=3.11,<4"
dependencies = ["requests", "click", "pyyaml", "six==1.16.0"]
[build-system]
requires = ["{}"]
build-backend = "{}"
"""
BACKENDS = {
    "uv": ("hatchling", "hatchling.build"),
    "poetry": ("poetry-core", "poetry.core.masonry.api"),
    "pdm": ("pdm-backend", "pdm.backend"),
}
ADVISORY = {
    "id": "PYSEC-0000-1",
    "summary": "An example",
    "affected": [{"package": {"ecosystem": "PyPI", "name": "six"}, "versions": ["1.16.0"]}],
}
START = """
set -eu
ip link set lo up
test -z "$(ip route)"
wheelgate bundle import {bundle} --require 2 --trust {near}/transfer.pub --trust {near}/officer.pub
wheelgate serve --offline >log 2>&1 &
server=$!
trap 'kill $server; wait $server || true' EXIT
until grep -q 'serving on' log; do kill -0 $server; sleep 0.1; done
"""
FIRST = """
cd uv
uv sync --locked
uv run python -c 'import app, requests, yaml'
cmp uv.lock original.lock
uv add pytest
uv run pytest --version
cd ../poetry
poetry install
poetry run python -c 'import app, requests, yaml'
cd ../pdm
pdm sync
pdm run python -c 'import app, requests, yaml'
cd ..
pip-audit --path pdm/.venv/lib/*/site-packages --skip-editable -f json -o audit.json || true
"""
SECOND = """
cd uv
rm -r .venv
! uv sync --frozen 2>../refusal
"""


@pytest.mark.timeout(600)
async def test_they_install_and_then_lose_a_withdrawn_file(serve, tmp_path):
    trust = {name: os.environ[name] for name in ("SSL_CERT_FILE",) if name in os.environ}
    programs = (tool(name, name).parent for name in ("poetry", "pdm", "pip-audit"))
    (links := tmp_path / "bin").mkdir()
    for folder in programs:
        (links / folder.parent.name).symlink_to(folder / folder.parent.name)
    env = {
        "PATH": f"{links}:{BIN}:{os.environ['PATH']}",
        "POETRY_VIRTUALENVS_IN_PROJECT": "1",
        "PDM_CHECK_UPDATE": "0",
    }
    connected = env | trust | dict(zip(["REQUESTS_CA_BUNDLE"], trust.values(), strict=False))
    (advisories := tmp_path / "advisories").mkdir()
    (advisories / "1.json").write_text(json.dumps(ADVISORY))
    opened, far = {"local": "anonymous_read = true"}, tmp_path / "far"
    policy = f'policy.advisories = "{advisories}"'
    near = await serve(standard(pypi_url(), main=policy, **opened), env=trust)

    for name, backend in BACKENDS.items():
        (far / name / "app").mkdir(parents=True)
        (far / name / "app/__init__.py").touch()
        (far / name / "pyproject.toml").write_text(PYPROJECT.format(*backend))
        if name != "uv":
            await run(BIN / "uv", "venv", "-q", cwd=far / name)
        await run(name, "lock", cwd=far / name, env=connected | {"HOME": str(tmp_path)})
    (far / "uv/original.lock").write_bytes(original := (far / "uv/uv.lock").read_bytes())
    (wanted := tmp_path / "wanted.txt").write_text("pytest")
    target = ("--python", f"3.{sys.version_info.minor}", "--universal")
    await near.command("prefetch", *(far / name for name in BACKENDS), wanted, *target)
    for name in ("transfer", "officer"):
        await near.command("key", "create", name)

    made = json.loads((await run(WHEELGATE, "ca", "create", "ca", "--json", cwd=tmp_path)).out)
    names = "\n".join(f'{key} = "{value}"' for key, value in made["settings"].items())
    config = standard(pypi_url(), more=f"[public_names]\n{names}", **opened)
    (far / "wheelgate.toml").write_text(config)

    async def deliver(bundle, script, *options):
        await near.command("bundle", "export", bundle, "--key", "transfer.key", *options)
        await near.command("bundle", "sign", bundle, "--key", "officer.key")
        folder = shlex.quote(str(near.folder))
        script = START.format(bundle=f"{folder}/{bundle}", near=folder) + script
        await run("unshare", "-n", "bash", "-c", script, cwd=far, env=env | made["variables"])

    await deliver("1.tar", FIRST)
    audited = {
        each["name"]: each for each in json.loads((far / "audit.json").read_text())["dependencies"]
    }
    assert [flaw["id"] for flaw in audited["six"]["vulns"]] == [ADVISORY["id"]]
    assert audited["requests"]["vulns"] == []
    added = (far / "uv/uv.lock").read_bytes()
    # No wheel that was locked is lost or moved, and what is new has public URLs too.
    assert [line for line in original.splitlines() if b".whl" in line and line not in added] == []
    assert (b'name = "pytest"' in added, b"127.0.0.1" in added, b"/main/" in added) == (
        True,
        False,
        False,
    )

    await near.command("block", "six==1.16.0", "--reason", "Withdrawn for the test")
    await deliver("2.tar", SECOND, "--since", "1.tar.manifest")
    assert "Withdrawn for the test" in " ".join((far / "refusal").read_text().split())
