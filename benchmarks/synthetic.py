"""Made-up wheels and projects, the same every time."""

import base64
import hashlib
import io
import random
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from benchmarks.catalog import Catalog, Entry

_BLOCK = random.Random(0).randbytes(2**20)


def wheel_name(project: str, version: str) -> str:
    return f"{project.replace('-', '_')}-{version}-py3-none-any.whl"


def _add_member(archive: zipfile.ZipFile, name: str, pieces: Iterable[bytes], large: bool) -> str:
    """Returns its line of RECORD."""
    digest, info = hashlib.sha256(), zipfile.ZipInfo(name)
    with archive.open(info, "w", force_zip64=large) as member:
        for piece in pieces:
            member.write(piece)
            digest.update(piece)
    encoded = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
    return f"{name},sha256={encoded},{info.file_size}\n"


def write_wheel(target: BinaryIO, project: str, version: str, padding: int) -> None:
    module = project.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {project}\nVersion: {version}\n"
    members = {
        f"{module}/padding": (_BLOCK[: padding - n] for n in range(0, padding, len(_BLOCK))),
        f"{info}/METADATA": [metadata.encode()],
        f"{info}/WHEEL": [b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"],
    }
    with zipfile.ZipFile(target, "w") as archive:
        record = [_add_member(archive, *member, padding > 2**30) for member in members.items()]
        archive.writestr(zipfile.ZipInfo(f"{info}/RECORD"), "".join(record) + f"{info}/RECORD,,\n")


def wheel_bytes(project: str, version: str, padding: int) -> bytes:
    buffer = io.BytesIO()
    write_wheel(buffer, project, version, padding)
    return buffer.getvalue()


def _entry(filename: str, sha256: str, size: int) -> Entry:
    return {
        "filename": filename,
        "hashes": {"sha256": sha256},
        "requires-python": ">=3.9",
        "size": size,
        "upload-time": "2024-01-01T00:00:00.000000Z",
        "yanked": False,
    }


def add_project(catalog: Catalog, project: str, files: int = 1, padding: int = 1000) -> Path:
    """A page of so many files, twenty to a release. Returns the last, the only one held."""
    module = project.replace("-", "_")
    listed = [
        f"{module}-0.{n // 20}-cp3{n % 20}-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64.whl"
        for n in range(files - 1)
    ]
    entries = [_entry(name, hashlib.sha256(name.encode()).hexdigest(), 10**6) for name in listed]
    held = catalog.files / wheel_name(project, "1.0")
    with held.open("w+b") as file:
        write_wheel(file, project, "1.0", padding)
        file.seek(0)
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    entries.append(_entry(held.name, sha256, held.stat().st_size))
    versions = dict.fromkeys(entry["filename"].split("-")[1] for entry in entries)
    catalog.add_page(project, entries, list(versions))
    return held


def add_builds(catalog: Catalog, project: str, wheels: int) -> None:
    """One release, with a pure wheel that is held, and others of which only the metadata is."""
    pure, body = wheel_name(project, "1.0"), wheel_bytes(project, "1.0", 1000)
    (catalog.files / pure).write_bytes(body)
    entries = [_entry(pure, hashlib.sha256(body).hexdigest(), len(body))]
    for number in range(wheels - 1):
        name = pure.replace("py3-none-any", f"cp3{number}-abi3-win_amd64")
        (catalog.files / f"{name}.metadata").write_text(name)
        entries.append(_entry(name, hashlib.sha256(name.encode()).hexdigest(), 10**6))
    catalog.add_page(project, entries, ["1.0"])
