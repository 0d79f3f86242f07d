"""The whole routine, with a real project from PyPI and a far side that has no route out."""

import json
import os
import re
import shlex
import sys
import tarfile

import pytest

from tests.support.dists import wheel
from tests.support.gateway import standard
from tests.support.programs import BIN, WHEELGATE, run
from wheelgate.config.loading import pypi_url

pytestmark = pytest.mark.services

# docopt has only an sdist.
PYPROJECT = """
[project]
name = "app"
version = "1.0"
requires-python = ">=3.11"
dependencies = [
    "docopt==0.6.2", "six==1.16.0", "flask", "requests", "httpx", "pydantic", "celery", "rich",
    "pytest", "pyyaml", "jsonschema", "arrow", "structlog", "tabulate", "tenacity", "cachetools",
]
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
"""
FAR = "http://127.0.0.1:8381"
INSIDE = """
set -eu
ip link set lo up
test -z "$(ip route)"
{wheelgate} serve --offline >log 2>&1 &
server=$!
trap 'kill $server; wait $server || true' EXIT
until grep -q 'serving on' log; do kill -0 $server; sleep 0.1; done
{wheelgate} bundle import {bundle} --trust {trust}
cd app
{bin}/uv sync --frozen --quiet
.venv/bin/python -c 'import app, docopt, pydantic, six; print("six", six.__version__)'
{bin}/pip install --quiet --no-compile --target {target} docopt flask six private
"""


@pytest.mark.field_case(42)
@pytest.mark.field_case(43)
async def test_a_real_lock_crosses_the_gap(serve, tmp_path):
    trust = {name: os.environ[name] for name in ("SSL_CERT_FILE",) if name in os.environ}
    config = standard(pypi_url(), local="anonymous_read = true")
    near, far = await serve(config, env=trust), tmp_path / "far"
    app = far / "app"
    (app / "app").mkdir(parents=True)
    (app / "app" / "__init__.py").touch()
    (far / "wheelgate.toml").write_text(config)
    await near.command("key", "create", "transfer")
    await near.publish(wheel("private", "1.0"), wheel("private", "2.0"))

    async def cross(name, pyproject, *options):
        (app / "pyproject.toml").write_text(pyproject)
        lock = app / "uv.lock"
        env = {"UV_NO_CACHE": "0", "UV_SYSTEM_CERTS": "1", "UV_CACHE_DIR": str(tmp_path / "uv")}
        if lock.exists():
            lock.write_text((app / "original.lock").read_text())
        await run(BIN / "uv", "lock", "--default-index", pypi_url(), cwd=app, env=env | trust)
        (app / "original.lock").write_text(text := lock.read_text())
        assert text.count("[[package]]") > 50
        targets = (
            "--python",
            f"3.{sys.version_info.minor}",
            "--python",
            f"3.{sys.version_info.minor + 1}",
        )
        await near.command("prefetch", lock, *targets)
        await near.command("prefetch", lock, *targets, "--check")
        exported = await near.command(
            "bundle", "export", name, "--key", "transfer.key", "--json", *options
        )

        lock.write_text(re.sub(r"https://[^/]+/packages/", f"{FAR}/packages/", text))
        paths = {
            "wheelgate": WHEELGATE,
            "bin": BIN,
            "bundle": near.folder / name,
            "trust": near.folder / "transfer.pub",
            "target": far / f"pip-{name}",
        }
        script = INSIDE.format_map({key: shlex.quote(str(path)) for key, path in paths.items()})
        env = {"UV_DEFAULT_INDEX": f"{FAR}/simple/", "PIP_INDEX_URL": f"{FAR}/simple/"}
        ran = await run("unshare", "-n", "bash", "-c", script, cwd=far, env=env)
        installed = dict(i.stem.lower().split("-") for i in paths["target"].glob("*.dist-info"))
        return json.loads(exported.out)["bundle"], ran.out, installed

    _, out, installed = await cross("1.tar", PYPROJECT)
    assert "six 1.16.0" in out
    assert (installed["docopt"], installed["private"]) == ("0.6.2", "2.0")

    await near.command("yank", "local", "private", "2.0")
    upgraded = PYPROJECT.replace("six==1.16.0", "six==1.17.0")
    bundle, out, installed = await cross("2.tar", upgraded, "--since", "1.tar.manifest")
    assert bundle["files"] == 1
    with tarfile.open(near.folder / "2.tar") as archive:
        changed = json.load(archive.extractfile("manifest.json"))["changed"]
    assert {entry["project"] for entry in changed if entry["kind"] != "page"} == {"six", "private"}
    assert "six 1.17.0" in out
    assert (installed["six"], installed["private"]) == ("1.17.0", "1.0")
