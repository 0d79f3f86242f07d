"""Reading a bundle. Nothing in it is interpreted before its signature has been checked."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from msgspec import Struct

from wheelgate.airgap.bundles.keys import fingerprint, trusted_key
from wheelgate.airgap.bundles.volumes import Reader, start_writeback
from wheelgate.core.errors import Invalid
from wheelgate.core.model import METADATA
from wheelgate.core.times import iso
from wheelgate.formats import bundles
from wheelgate.formats.bundles import CachedEntry, HostedEntry, Manifest, Member
from wheelgate.store.blobs.copying import Progress, Write, copy_and_hash
from wheelgate.store.blobs.temp_files import Digests, disk_errors


class Summary(Struct):
    """A bundle's id, signer and totals, as commands print them."""

    id: str
    created: str
    since: str | None
    signed_by: str
    indexes: list[str]
    files: int
    """Distributions whose bytes it holds."""
    changes: int
    size: int


def summarise(data: bytes, manifest: Manifest, key: Ed25519PublicKey) -> Summary:
    carried = {member.sha256 for member in manifest.members}
    files = {
        entry.sha256
        for entry in manifest.changed
        if isinstance(entry, CachedEntry | HostedEntry) and not entry.filename.endswith(METADATA)
    }
    return Summary(
        bundles.bundle_id(data),
        iso(manifest.sequence / 1e6),
        manifest.since,
        fingerprint(key),
        sorted({entry.index for entry in manifest.changed}),
        len(files & carried),
        len(manifest.changed),
        bundles.tar_size(len(data), manifest.members),
    )


def earlier_manifest(path: Path) -> bytes:
    """Read a manifest from a bundle or a manifest file.

    If it was altered, the far side will not know its id.
    """
    with closing(Reader(path)) as reader:
        first = reader.read(bundles.BLOCK)
        if size := bundles.manifest_size(first):
            return reader.read(size)
        if first.startswith(b"{") and reader.size <= bundles.MAX_MANIFEST:
            return first + reader.read(reader.size)
    raise Invalid(f"{path} is neither a bundle nor a bundle's manifest")


class Bundle:
    """An open bundle, read from start to end."""

    def __init__(self, path: Path, reader: Reader, trusted: list[Ed25519PublicKey]) -> None:
        self._path = path
        self._reader = reader
        size = bundles.manifest_size(reader.read(bundles.BLOCK))
        if size is None:
            raise Invalid(f"{path} does not begin as a bundle does")
        data = self._exactly(size)
        self._expect(bundles.padding(size) + bundles.header(bundles.SIGNATURE, 64))
        signature = self._exactly(bundles.SIGNATURE_SIZE)
        self._expect(bundles.padding(len(signature)))
        signer = self._signer(data, signature, trusted)
        self.manifest = bundles.decode_manifest(data)
        self.summary = summarise(data, self.manifest, signer)
        if reader.size < self.summary.size:
            raise self._truncated()
        if reader.size > self.summary.size:
            raise Invalid(f"{path} has {reader.size - self.summary.size} bytes after its end")

    def unpack(self, folder: Path | None, progress: Progress) -> None:
        """Blocks. Checks every member, and writes each to `folder` under its hash."""
        for member in self.manifest.members:
            if folder is None:
                self._member(member, None, progress)
                continue
            with disk_errors(), (folder / member.sha256).open("wb") as file:
                self._member(member, lambda data: start_writeback(file, file.write(data)), progress)
        self._expect(bundles.END)

    def _member(self, member: Member, write: Write | None, progress: Progress) -> None:
        self._expect(bundles.header(member.name, member.size))
        reader = self._reader
        end = reader.position + member.size

        def read(size: int) -> bytes:
            progress(reader.position, reader.size)
            return self._exactly(min(size, end - reader.position))

        if copy_and_hash(read, write, Digests())["sha256"] != member.sha256:
            raise Invalid(f"{self._path} is damaged or altered: {member.name} fails its hash")
        self._expect(bundles.padding(member.size))

    def _signer(
        self, data: bytes, signature: bytes, trusted: list[Ed25519PublicKey]
    ) -> Ed25519PublicKey:
        for key in trusted:
            with suppress(InvalidSignature):
                key.verify(signature, data)
                return key
        raise Invalid(
            f"The signature of {self._path} is wrong: it was altered, or its key is not trusted"
        )

    def _exactly(self, size: int) -> bytes:
        if len(data := self._reader.read(size)) < size:
            raise self._truncated()
        return data

    def _expect(self, expected: bytes) -> None:
        position = self._reader.position
        if self._exactly(len(expected)) != expected:
            raise Invalid(f"{self._path} is damaged or altered near byte {position}")

    def _truncated(self) -> Invalid:
        part = self._reader.next_part
        cause = f": {part} is missing, or an earlier part is cut short" if part else ""
        return Invalid(f"{self._path} is truncated after {self._reader.size} bytes{cause}")


@contextmanager
def open_bundle(path: Path, trust: Sequence[Path]) -> Iterator[Bundle]:
    trusted = list(map(trusted_key, trust))
    with closing(Reader(path)) as reader:
        yield Bundle(path, reader, trusted)


def verify(path: Path, trust: Sequence[Path], progress: Progress) -> Summary:
    with open_bundle(path, trust) as bundle:
        bundle.unpack(None, progress)
        return bundle.summary
