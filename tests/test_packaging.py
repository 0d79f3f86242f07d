"""The built sdist and wheels. Building and installing need the package index."""

import os
import re
import subprocess
import sys
import tarfile
import urllib.request
import zipfile
from pathlib import Path
from urllib.parse import urljoin

import pytest

from tests.support.programs import BIN, Service, free_port

pytestmark = pytest.mark.services

ROOT = Path(__file__).parents[1]
# Read before a fixture clears the proxy variables: they say how to reach the package index.
ENVIRONMENT = dict(os.environ)


def call(*command, cwd):
    ran = subprocess.run(
        command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, check=False
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


@pytest.fixture(scope="module")
def sources():
    """Each tracked file of the package, by its path in a wheel."""
    folders = [path.name for path in (ROOT / "src/wheelgate").iterdir() if path.is_symlink()]
    tracked = call("git", "ls-files", "-z", "src", *folders, cwd=ROOT).split("\0")
    found = {
        "wheelgate/" + name.removeprefix("src/wheelgate/"): name
        for name in tracked
        if (ROOT / name).is_file()
    }
    assert {"wheelgate/__main__.py", "wheelgate/store/db/migrations/env.py"} <= found.keys()
    assert {".html", ".css"} <= {Path(name).suffix for name in found}
    return found


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    out = tmp_path_factory.mktemp("built")
    build = BIN / "uv", "build", "--python", sys.executable
    call(*build, "--sdist", "--wheel", "--out-dir", out / "checkout", ROOT, cwd=out)
    (sdist,) = out.glob("checkout/*.tar.gz")
    call(*build, "--wheel", "--out-dir", out / "sdist", sdist, cwd=out)
    return out


def test_the_sdist_holds_every_source_file(built, sources):
    with tarfile.open(next(built.glob("checkout/*.tar.gz"))) as archive:
        names = {member.name.partition("/")[2] for member in archive if member.isfile()}
    assert set(sources.values()) - names == set()


@pytest.mark.parametrize("origin", ["checkout", "sdist"])
def test_a_wheel_holds_every_source_file_and_one_package(built, sources, origin):
    with zipfile.ZipFile(next(built.glob(f"{origin}/*.whl"))) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
        assert {name.partition("/")[0] for name in names} == {"wheelgate"}
        assert sources.keys() - names == set()
        for name, source in sources.items():
            assert archive.read(name) == (ROOT / source).read_bytes(), name


def test_the_wheel_runs_in_a_fresh_environment(built, tmp_path):
    python, wheel = tmp_path / "env/bin/python", next(built.glob("sdist/*.whl"))
    call(BIN / "uv", "venv", "--python", sys.executable, "env", cwd=tmp_path)
    pins = "--constraints", ROOT / "constraints.txt"
    call(BIN / "uv", "pip", "install", "--python", python, *pins, wheel, cwd=tmp_path)
    assert "serve" in call(python, "-I", "-m", "wheelgate", "--help", cwd=tmp_path)

    config = "[index.local]\nhosted = true\nanonymous_read = true\n"
    (tmp_path / "wheelgate.toml").write_text(config)
    port = free_port()

    def get(path):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.read().decode()

    with Service(port, python.with_name("wheelgate"), "serve", "--port", port, cwd=tmp_path):
        assert "pypi:repository-version" in get("/local/simple/")
        stylesheet = re.search(r'href="([^"]+\.css[^"]*)"', get("/"))[1]
        assert "{" in get(urljoin("/", stylesheet))
