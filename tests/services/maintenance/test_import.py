import json
import os

import pytest

from tests.airgap.commands import report, wheelgate
from tests.support.dists import sdist, wheel
from tests.support.programs import install
from wheelgate.store.blobs.staged_copies import StagedCopies


@pytest.mark.field_case(27)
async def test_a_wheelhouse_keeps_its_times_and_each_file_is_accounted_for(gate, tmp_path):
    house, old = tmp_path / "house", wheel("pkg", "1.0")
    os.utime(old.save(house), (1e9, 1e9))
    wheel("pkg", "2.0").save(house / "pkg")
    wheel("pkg", "2.0", salt="other").save(house / "spare")
    sdist("web-2-pdf", "1.0").save(house)
    (house / "README.txt").write_text("")
    (house / "broken-1.0-py3-none-any.whl").write_text("")
    (house / "gone-1.0.tar.gz").symlink_to("nowhere")

    result = await report(gate, "import", "main", house, code=1)
    assert (result["index"], result["added"]) == ("local", 3)
    assert [each["path"] for each in result["skipped"]] == ["README.txt"]
    assert [each["path"] for each in result["refused"]] == [
        "broken-1.0-py3-none-any.whl",
        "gone-1.0.tar.gz",
        "spare/pkg-2.0-py3-none-any.whl",
    ]
    assert await gate.versions("web-2-pdf") == ["1.0"]
    cooled = "pkg", "--exclude-newer", "2002-01-01"
    assert await install("uv", gate.index_url(), *cooled, cwd=tmp_path) == {"pkg": "1.0"}

    await wheelgate(gate, "delete", "local", "pkg", "2.0")
    again = await report(gate, "import", "local", house, code=1)
    assert (again["added"], again["present"]) == (0, 2)
    (house / old.filename).write_bytes(b"changed in place")
    await wheelgate(gate, "check")


async def test_bandersnatch_gives_times_yanks_and_hashes(gate, tmp_path):
    web, good, bad = tmp_path / "web", wheel("pkg", "1.0"), wheel("pkg", "2.0")
    (web / "json").mkdir(parents=True)
    files = [
        {
            "filename": dist.save(web / "packages" / "ab").name,
            "upload_time_iso_8601": "2019-05-06T07:08:09.123456Z",
            "yanked": True,
            "yanked_reason": "why",
            "digests": {"sha256": good.sha256},
        }
        for dist in (good, bad)
    ]
    (web / "json" / "pkg").write_text(json.dumps({"releases": {"1.0": files}}))
    assert "hash" in (await wheelgate(gate, "import", "local", web, code=1)).err
    (file,) = (await gate.files("pkg")).values()
    assert (file["upload-time"], file["yanked"]) == ("2019-05-06T07:08:09.123456Z", "why")


async def test_a_devpi_export_gives_times(gate, tmp_path):
    export, dist = tmp_path / "export", wheel("pkg")
    dist.save(export / "me" / "dev" / "pkg" / "1.0")
    log = [{"what": "upload", "when": [2018, 1, 2, 3, 4, 5]}]
    files = [{"relpath": f"me/dev/pkg/1.0/{dist.filename}", "log": log}]
    (export / "dataindex.json").write_text(json.dumps({"indexes": {"me/dev": {"files": files}}}))
    await wheelgate(gate, "import", "local", export)
    assert (await gate.files("pkg"))[dist.filename]["upload-time"] == "2018-01-02T03:04:05.000000Z"


async def test_a_wrong_index_or_directory_is_named(gate):
    assert "not a hosted" in (await wheelgate(gate, "import", "pypi", ".", code=1)).err
    assert "not a directory" in (await wheelgate(gate, "import", "local", "absent", code=1)).err


async def test_the_copies_of_a_killed_import_are_swept(gate, tmp_path):
    temp_dir = gate.running.app.store.temp_dir
    copies = StagedCopies(temp_dir)
    copy = copies.add(str(wheel("pkg").save(tmp_path)))
    temp_dir.sweep()
    assert copy.path.exists()
    copies._owner.file.close()
    temp_dir.sweep()
    assert not list(temp_dir.folder.iterdir())
