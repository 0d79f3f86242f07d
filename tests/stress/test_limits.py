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

from tests.support.dists import sdist, wheel, zip_of
from tests.support.upstream import reply
from wheelgate.core.errors import Invalid
from wheelgate.formats import archives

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
