"""Small, real distributions, made the same way every time."""

import hashlib
import io
import random
import re
import tarfile
import zipfile
from dataclasses import dataclass


@dataclass(frozen=True)
class Dist:
    name: str
    version: str
    filename: str
    data: bytes
    metadata: bytes

    @property
    def project(self):
        return re.sub(r"[-_.]+", "-", self.name).lower()

    @property
    def sha256(self):
        return hashlib.sha256(self.data).hexdigest()

    def path(self, index, key=None):
        return f"/packages/{index}/{self.project}/{key or self.sha256[:16]}/{self.filename}"

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / self.filename).write_bytes(self.data)
        return folder / self.filename


def metadata_text(name, version, requires=(), fields="", description="", metadata_version="2.1"):
    lines = [f"Metadata-Version: {metadata_version}", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {requirement}" for requirement in requires]
    return "\n".join([*lines, *fields.splitlines(), "", description]).encode()


def zip_of(members, method=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in members.items():
            archive.writestr(zipfile.ZipInfo(path), content, method)
    return buffer.getvalue()


def wheel(name, version="1.0", requires=(), *, tag="py3-none-any", size=0, salt="", **metadata):
    """`size` adds so many random bytes, and `salt` makes other bytes under the same filename."""
    module = re.sub(r"[-_.]+", "_", name)
    info = f"{module}-{version}.dist-info"
    text = metadata_text(name, version, requires, **metadata)
    members = {
        f"{module.lower()}/__init__.py": f"VERSION = {version!r}  # {salt}\n",
        f"{module.lower()}/padding": random.Random(size).randbytes(size),
        f"{info}/METADATA": text,
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    members[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*members, f"{info}/RECORD"])
    return Dist(name, version, f"{module}-{version}-{tag}.whl", zip_of(members), text)


def sdist(name, version="1.0", requires=(), *, members=None, **metadata):
    text = metadata_text(name, version, requires, **metadata)
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, content in {"PKG-INFO": text, **(members or {})}.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    data = buffer.getvalue()
    timeless = data[:4] + bytes(4) + data[8:]
    return Dist(name, version, f"{name}-{version}.tar.gz", timeless, text)
