"""Input past a stated limit is refused, by a server whose address space is capped."""

import asyncio
import gzip
import io
import resource
import tarfile
import zipfile
import zlib
from dataclasses import replace

import pytest

from tests.stress import parsers
from tests.support.dists import sdist, wheel, zip_of
from tests.support.upstream import reply
from wheelgate.core.errors import Invalid, WheelgateError
from wheelgate.core.names import possible_projects
from wheelgate.core.toml import load_toml
from wheelgate.formats import archives
from wheelgate.formats.osv import parse_advisories
from wheelgate.formats.setup_cfg import parse_setup_cfg

MIB = 2**20


def bomb(head, mebibytes):
    packer = zlib.compressobj(1, wbits=31)
    return (
        packer.compress(head)
        + b"".join(packer.compress(bytes(MIB)) for _ in range(mebibytes))
        + packer.flush()
    )


def tar_header(name, size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def form(*parts):
    return (
        b"".join(
            b'--b\r\nContent-Disposition: form-data; name="x"\r\n\r\n%b\r\n' % p for p in parts
        )
        + b"--b--\r\n"
    )


async def test_each_limit_under_a_memory_cap(serve, upstream):
    gate = await serve(top='idle_timeout = "20s"', process=True)
    if hasattr(resource, "prlimit"):
        resource.prlimit(gate.process.pid, resource.RLIMIT_DATA, (600 * MIB, 600 * MIB))
    source, multipart = sdist("acme"), {"Content-Type": "multipart/form-data; boundary=b"}
    for data, cause in [
        (bomb(tar_header("a/big", 2**32), 1), "inflates to more than"),
        (bomb(tar_header("a/long", 2**32, tarfile.GNUTYPE_LONGNAME), 1), "oversized header"),
        (bomb(tar_header("a/PKG-INFO", 20 * MIB), 21), "larger than 16 MiB"),
    ]:
        assert cause in (await gate.upload(replace(source, data=data))).reason
    for body, cause in [
        (form(*[b""] * 10_001), "over 10,000 fields"),
        (form(bytes(33 * MIB)), "larger than 32 MiB"),
        (form(b"x")[:-8], "cannot be read"),
    ]:
        assert (
            cause
            in (
                await gate.request("POST", "/local/", data=io.BytesIO(body), headers=multipart)
            ).reason
        )
    deep = b'{"files": [' + b'{"size":' * 100_000 + b"1" + b"}" * 100_000 + b"]}"
    for body, cause in [
        (bomb(b"{", 300), "more than 256 MiB"),
        (gzip.compress(deep), "cannot be read"),
        (gzip.compress(b"<a href=lib-1.zip>" * 9)[:-9], "ends early"),
    ]:
        upstream.always = reply(body=body, headers={"Content-Encoding": "gzip"})
        assert cause in (await gate.simple("lib")).reason
    nested = await gate.request("POST", "/-/api/tokens", data=b'{"grants":' + b"[" * 60_000)
    assert nested.status == 400
    await gate.publish(wheel("acme"))
    assert "Traceback" not in gate.log


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"GET /simple/ HTTP/1.1\r\nHost:",
        b"POST /pypi HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\n<",
    ],
)
async def test_a_silent_client_is_dropped(serve, sent):
    gate = await serve(top='idle_timeout = "0.2s"', local="anonymous_read = true")
    reader, writer = await asyncio.open_connection("127.0.0.1", gate.port)
    writer.write(sent)
    async with asyncio.timeout(30):
        assert (await reader.read(12)) == (b"HTTP/1.1 408" if sent.endswith(b"<") else b"")
    writer.close()


def test_archives_with_too_many_members(monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 3)
    tar = b"".join(tar_header(f"a/{n}", 0) for n in range(5))
    for data, filename in [(wheel("acme").data, wheel("acme").filename), (tar, "acme-1.tar")]:
        with pytest.raises(Invalid, match="more than 3 members"):
            archives.read_metadata(io.BytesIO(data), filename)


def test_metadata_in_a_method_that_cannot_be_bounded():
    data = zip_of({"acme-1.0.dist-info/METADATA": "x"}, zipfile.ZIP_BZIP2)
    with pytest.raises(Invalid, match="other than deflate"):
        archives.read_metadata(io.BytesIO(data), wheel("acme").filename)


DEEP = b'{"x":' + b"[" * 2000
POETRY = b"[project]\n[tool.poetry.dependencies]\n"


def policy_denying(rule):
    return b'[index.a]\nhosted = true\npolicy.deny = ["%b"]' % rule


def manifest_with(old, new):
    return parsers.MANIFESTS[2].replace(old, new)


@pytest.mark.parametrize(
    ("parser", "data", "cause"),
    [
        (parsers.views, b"for/3.12-linux" + b"-" * 200, "at most 200 characters"),
        (parsers.applied_settings, b"#" * (MIB + 1), "larger than 1 MiB"),
        (parsers.applied_settings, b"a." * 500_000 + b"a = 1", "32 dotted parts"),
        (parsers.applied_settings, parsers.APPLIED.replace(b"a[b]", b"a" * 4000), "4,000 char"),
        (parsers.settings, b"port = " + b"9" * 5000, "not valid TOML"),
        (parsers.settings, policy_denying(b"a<" + b"9" * 5000), "4,000 characters"),
        (parsers.settings, policy_denying(b"a" + b" " * 3990 + b"(("), "not a name or glob"),
        (parsers.locks, b"uv.lock\n" + b"a." * 500_000 + b"a = 1", "32 dotted parts"),
        (parsers.requirements, b"[project]\n[" + b"'a' . " * 33 + b"a]", "line 2 has a name"),
        (parsers.requirements, POETRY + b'a = "1%b2"' % (b" " * 1000), "1,000 characters"),
        (parsers.declarations, b"[options]\n" + b"a\n" * 500_000, "10,000 lines"),
        (parsers.manifest, manifest_with(b'"lib"', b'"(a*)*b"'), "not a normalised project"),
        (parsers.manifest, manifest_with(b'"lib"', b'"Lib"'), "not a normalised project"),
        (parsers.manifest, manifest_with(b'ence":1', b'ence":%d' % 2**62), "sequence"),
        (parsers.manifest, manifest_with(b'"fixed"', b'"mended"'), "unknown event"),
        (parsers.manifest, manifest_with(b'"lib-1', b'"a/../../lib-1'), "not a filename"),
        (parsers.manifest, manifest_with(b"2020-01", b"2020-13"), "not a time"),
        (parsers.requirements, b"a>=" + b"9" * 5000, "4,000 digits"),
        (parsers.stored_listing, DEEP, "cannot be read"),
        (parsers.export_state, DEEP, "is damaged"),
        (parsers.export_state, b'{"paths": {"simple/\\u0000": [1, 2]}}', "outside the tree"),
        (parsers.command_answer, DEEP, "cut short"),
        (parsers.command_answer, b'{"exit": 256}', "cut short"),
        (parsers.command_call, parsers.as_json({"arguments": [""] * 1001}), "1000 arguments"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_each_parser_names_its_limit(parser, data, cause):
    with pytest.raises(WheelgateError, match=cause):
        parser(data)


@pytest.mark.parametrize(
    ("parser", "limit"),
    [
        (parsers.settings, "config.text.MAX_TEXT"),
        (parsers.command_answer, "gateway.cli.remote.client.MAX_OUTPUT"),
        (parsers.export_state, "services.static_export.tree.MAX_RECORD"),
        (parsers.import_records, "services.imports.records.MAX_RECORD"),
    ],
)
def test_sizes_too_large_to_try(parser, limit, monkeypatch):
    monkeypatch.setattr(f"wheelgate.{limit}", 9)
    with pytest.raises(WheelgateError, match=r"(over|larger than) 9"):
        parser(parsers.PARSERS[parser][0])


def test_advisories_in_yaml_have_a_limit():
    with pytest.raises(ValueError, match="larger than 16 MiB"):
        list(parse_advisories(bytes(16 * MIB + 1), is_yaml=True))


def test_long_input_below_the_limits_is_read():
    """Each would take minutes or hours if its time grew with the square."""
    spaces = " " * MIB
    assert parse_setup_cfg(f"[metadata]\nx{spaces}y = 1\nname{spaces}= a").name == "a"
    defaults = "".join(f"k{n} = 1\n" for n in range(4000))
    sections = "".join(f"[s{n}]\n" for n in range(4000))
    assert parse_setup_cfg(f"[DEFAULT]\nname = a\n{defaults}{sections}[metadata]").name == "a"
    assert parsers.MACHINE.runs(">=" + "9" * 5000)  # As for any that cannot be read.
    assert possible_projects("a" + "-1" * MIB) == ["a-1-1-1", "a-1-1", "a-1", "a"]
    assert list(load_toml("a." * 31 + "a = 1")) == ["a"]
