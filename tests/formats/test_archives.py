import bz2
import gzip
import io
import lzma
import tarfile

import pytest

from tests.support.dists import sdist, wheel
from wheelgate.core.errors import Invalid
from wheelgate.formats import archives


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_every_member_of_a_long_tar_is_read(monkeypatch, pack):
    monkeypatch.setattr(archives, "MAX_TAR_HEADER", 2048)
    files = {f"{'long' * n}/{n}": bytes([n]) * n * 32 for n in range(60)}
    data = pack(gzip.decompress(sdist("a", members=files).data))
    with archives.open_members(io.BytesIO(data), "a-1.0.tar") as members:
        found = {member.name.partition("/")[2]: member.read(9999) for member in members}
    assert found == files | {"PKG-INFO": sdist("a").metadata}


def test_a_chain_of_extended_headers_is_bounded():
    header = tarfile.TarInfo("a")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 2**20
    data = (header.tobuf(tarfile.GNU_FORMAT) + bytes(2**20)) * 9
    with pytest.raises(Invalid, match="oversized header"):
        archives.read_metadata(io.BytesIO(data), "a-1.tar")


@pytest.mark.parametrize(("limit", "value"), [("MAX_MEMBERS", 3), ("MAX_ZIP_DIRECTORY", 100)])
def test_a_zip_that_understates_its_members_is_still_bounded(monkeypatch, limit, value):
    monkeypatch.setattr(archives, limit, value)
    dist = wheel("a")
    data = dist.data[:-14] + b"\1\0\1\0" + dist.data[-10:]
    with pytest.raises(Invalid, match="too large a listing"):
        archives.read_metadata(io.BytesIO(data), dist.filename)
