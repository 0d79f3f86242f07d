import asyncio
import hashlib
import io
import zipfile
from dataclasses import replace

import aiohttp
import pytest

from tests.support.dists import sdist, wheel, zip_of
from tests.support.programs import BIN, install, run

ACME = wheel("acme")


CHANGELOG_PATHS = ["/RPC2", "/pypi", "/pypi/", "/local/pypi", "/main/pypi/"]


@pytest.mark.parametrize(
    "path", ["/local/", "/local", "/main/", "/legacy/", "/legacy", *CHANGELOG_PATHS]
)
async def test_an_upload_is_listed_by_the_next_request(gate, path):
    await gate.publish(wheel("acme", "0.9"))
    await gate.versions("acme"), await gate.versions("acme")
    assert (await gate.upload(ACME, path=path)).status == 200
    listed = (await gate.files("acme"))[ACME.filename]
    assert listed["hashes"] == {"sha256": ACME.sha256}
    assert listed["core-metadata"] == {"sha256": hashlib.sha256(ACME.metadata).hexdigest()}
    assert (await gate.get(ACME.path("main"))).body == ACME.data


async def test_a_form_sent_to_pypi_is_an_upload_where_that_index_takes_them(serve):
    hosting = await serve("[index.pypi]\nhosted = true\n[index.main]\nhosted = true")
    assert (await hosting.upload(ACME, path="/pypi/")).status == 200
    assert list(await hosting.files("acme", "pypi")) == [ACME.filename]


@pytest.mark.parametrize("path", ["/RPC2", "/pypi", "/pypi/pypi", "/pypi/legacy/", "/team/simple/"])
async def test_an_upload_that_has_no_index_is_told_where_to_go(serve, upstream, path):
    gate = await serve(f'[index.pypi]\nupstream = "{upstream.url}"\n[index.team]\nhosted = true')
    refused = await gate.upload(ACME, path=path)
    assert refused.status == 405
    assert refused.reason.endswith("/<index>/" if "simple" in path else "upload to /team/")


async def test_twine_s_success_at_the_changelog_s_path_is_a_stored_file(gate, tmp_path):
    login = ("-u", "__token__", "-p", gate.admin, "--repository-url", f"{gate.base}/RPC2")
    await run(BIN / "twine", "upload", *login, ACME.save(tmp_path), cwd=tmp_path)
    assert list(await gate.files("acme")) == [ACME.filename]


async def test_the_project_s_grant_is_needed_when_the_file_comes_before_its_name(gate):
    form = aiohttp.FormData(quote_fields=False)
    form.add_field("content", ACME.data, filename=ACME.filename)
    form.add_field("name", "acme")
    token = await gate.token("write:local:other")
    assert (await gate.request("POST", "/local/", data=form, token=token)).status == 403
    assert await gate.rpc("changelog_last_serial") == 0


async def test_a_local_version_may_be_in_the_filename_alone(gate, tmp_path):
    built = replace(ACME, filename="acme-1.0+cu12torch2.5-py3-none-any.whl")
    login = ("-u", "__token__", "-p", gate.admin, "--repository-url", f"{gate.base}/local/")
    await run(BIN / "twine", "upload", *login, built.save(tmp_path), cwd=tmp_path)
    assert await gate.versions("acme") == ["1.0+cu12torch2.5"]
    assert await install("uv", gate.index_url(), "acme", cwd=tmp_path) == {"acme": "1.0"}


@pytest.mark.field_case(21)
async def test_the_same_bytes_again_change_nothing_and_other_bytes_are_refused(gate):
    replies = await asyncio.gather(*(gate.upload(ACME) for _ in range(8)))
    assert [reply.status for reply in replies] == [200] * 8
    for other in (wheel("acme", salt="x"), wheel("ACME"), wheel("acme", "1.0.0")):
        refused = await gate.upload(other)
        assert (refused.status, refused.reason[:19]) == (409, "File already exists")
    assert await gate.rpc("changelog_last_serial") == 1
    assert (await gate.get(ACME.path("local", "-"))).body == ACME.data
    assert [p.name for p in (gate.data / "blobs").glob("*/*")] == [ACME.sha256[2:]]


@pytest.mark.field_case(22)
async def test_limits_are_generous_and_readable(serve):
    gate = await serve(top='max_upload_size = "3MiB"')
    assert (await gate.upload(wheel("acme", size=3_000_000), description="x" * 2**21)).status == 200
    for size in (3_200_000, 40_000_000):
        refused = await gate.upload(wheel("acme", "2.0", size=size))
        assert (refused.status, "3 MiB" in refused.reason) == (413, True)
    assert not list((gate.data / "tmp").iterdir())


@pytest.mark.field_case(23, 24)
@pytest.mark.parametrize(
    "dist",
    [
        wheel(
            "acme", metadata_version="2.9", fields="Novel: 1\nClassifier: Private :: Do Not Upload"
        ),
        wheel("acme", "1.0+internal.3", tag="cp311-cp311-linux_x86_64"),
        wheel("acme", "1!2.0"),
        wheel("Foo.Bar"),
        sdist("python-logstash", "0.4.5"),
        sdist("tool-2fa", "1.0"),
    ],
    ids=lambda dist: dist.filename,
)
async def test_a_private_index_is_lenient(gate, dist):
    await gate.publish(dist)
    assert list(await gate.files(dist.project)) == [dist.filename]
    assert await gate.versions(dist.project) == [dist.version]


def with_metadata(text, method=zipfile.ZIP_STORED):
    return replace(ACME, data=zip_of({"acme-1.0.dist-info/METADATA": text}, method))


def with_members(**changes):
    """`changes` are to the members of .dist-info; None leaves one out."""
    usual = {"METADATA": ACME.metadata, "WHEEL": "Wheel-Version: 1.0\n", "RECORD": ""} | changes
    members = {f"acme-1.0.dist-info/{k}": v for k, v in usual.items() if v is not None}
    return replace(ACME, data=zip_of(members))


def with_extra(path):
    with zipfile.ZipFile(io.BytesIO(ACME.data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return replace(ACME, data=zip_of(members | {path: ""}))


@pytest.mark.parametrize(
    ("dist", "fields", "cause"),
    [
        (ACME, {"sha256_digest": "0" * 64}, "sha256_digest does not match"),
        (ACME, {"md5_digest": "0" * 32}, "md5_digest does not match"),
        (ACME, {"blake2_256_digest": "0" * 64}, "blake2_256_digest does not match"),
        (ACME, {"name": "other"}, "must start with the name other"),
        (ACME, {"name": None}, "needs a `name`"),
        (ACME, {"name": "a b\u00e9\r\nX: y"}, "not a valid project name"),
        (ACME, {"version": "2.0"}, "says version '2.0'"),
        (ACME, {"filetype": "sdist"}, "not of the filetype"),
        (ACME, {":action": "submit"}, "file_upload"),
        (replace(sdist("acme-tools"), name="acme"), {}, "must start with the name acme"),
        (replace(ACME, filename="../acme-1.0-py3-none-any.whl"), {}, "may hold only"),
        (replace(ACME, filename="acme-1.0.exe"), {}, "neither a wheel"),
        (replace(ACME, data=b"not a zip"), {}, "not a readable archive"),
        (replace(ACME, data=zip_of({"a": "b"})), {}, "exactly one"),
        (with_members(METADATA="Name: other\nVersion: 1.0\n"), {}, "is for 'other'"),
        (with_members(METADATA="Name: acme\nVersion: 3\n"), {}, "is for 'acme' '3'"),
        (with_metadata(b" " * 2**25, zipfile.ZIP_DEFLATED), {}, "larger than 16 MiB"),
        (wheel("acme", fields="Requires-Python: >=3.6.*"), {}, "'>=3.6.*' is not a specifier"),
        (sdist("acme"), {"requires_python": "3.9"}, "'3.9' is not a specifier"),
        (wheel("acme", requires=["lib >= 1.*.x"]), {}, "is not a requirement"),
        (with_members(WHEEL=None), {}, "has no acme-1.0.dist-info/WHEEL"),
        (with_members(RECORD=None), {}, "has no acme-1.0.dist-info/RECORD"),
        (with_members(WHEEL="Wheel-Version: 2.0\n"), {}, "is '2.0', not 1.x"),
        (with_members(METADATA=ACME.metadata + b"\xe9"), {}, "not UTF-8"),
        (with_extra("other-1.dist-info/METADATA"), {}, "holds 2"),
        (with_extra("acme/../../x.py"), {}, "outside its folder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_upload_names_its_cause_and_leaves_nothing(gate, dist, fields, cause):
    refused = await gate.upload(dist, **fields)
    assert refused.status == 400
    assert cause in refused.reason
    assert cause in refused.text
    assert await gate.rpc("list_packages_with_serial") == {}
    assert not list(gate.data.glob("blobs/*/*")) + list(gate.data.glob("tmp/*"))


async def test_an_acknowledged_upload_survives_a_kill(serve):
    gate = await serve(process=True)
    await gate.publish(ACME)
    await gate.kill()
    await gate.start()
    assert (await gate.get(ACME.path("main"))).body == ACME.data
