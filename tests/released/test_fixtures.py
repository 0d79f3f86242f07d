"""What earlier versions wrote must keep opening."""

import hashlib
import tarfile

import pytest

from tests.airgap.commands import wheelgate
from tests.released.make import HERE
from wheelgate.store.db.schema import REVISION

each_fixture = pytest.mark.parametrize("fixture", sorted(HERE.glob("[0-9]*")), ids=lambda p: p.name)


async def assert_served(gate):
    files = await gate.files("public") | await gate.files("private")
    assert {name: file["yanked"] for name, file in files.items()} == {
        "public-1.0-py3-none-any.whl": False,
        "private-1.0-py3-none-any.whl": False,
        "private-2.0-py3-none-any.whl": "broken",
    }
    for name, file in files.items():
        path = f"/packages/main/{name.partition('-')[0]}/-/{name}"
        for suffix, hashes in (("", file["hashes"]), (".metadata", file["core-metadata"])):
            body = (await gate.get(path + suffix)).body
            assert hashlib.sha256(body).hexdigest() == hashes["sha256"]
    assert (await gate.simple("public", "pypi")).headers["X-PyPI-Last-Serial"] == "7"
    await wheelgate(gate, "check")


def test_this_version_has_a_fixture():
    assert (HERE / REVISION).is_dir(), "run python -m tests.released.make"


@each_fixture
async def test_a_data_directory_opens(serve, tmp_path, fixture):
    with tarfile.open(fixture / "data.tar.xz") as archive:
        archive.extractall(tmp_path / "gate0", filter="data")
    gate = await serve((fixture / "settings.toml").read_text())
    await assert_served(gate)
    assert await gate.rpc("changelog_last_serial") == 5


@each_fixture
async def test_a_bundle_imports(serve, fixture):
    gate = await serve((fixture / "settings.toml").read_text())
    trust = "--trust", fixture / "transfer.pub"
    await wheelgate(gate, "bundle", "import", fixture / "bundle.tar", *trust)
    await assert_served(gate)
