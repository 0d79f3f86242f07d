"""Reading a bundle. Required signatures are checked before its manifest is interpreted."""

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
    """The first of `signers`."""
    indexes: list[str]
    files: int
    """Distributions whose bytes it holds."""
    changes: int
    size: int
    format: int
    signers: list[str]
    """The trusted keys that signed it."""


def summarise(data: bytes, manifest: Manifest, signers: list[str]) -> Summary:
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
        next(iter(signers), ""),
        sorted({entry.index for entry in manifest.changed} - {""}),
        len(files & carried),
        len(manifest.changed),
        bundles.tar_size(len(data), manifest),
        manifest.format,
        signers,
    )


def _start(reader: Reader) -> tuple[bytes | None, bytes]:
    """The countersignatures, which format 1 lacks, and the block after them."""
    first = reader.read(bundles.BLOCK)
    if first != bundles.header(bundles.COUNTERSIGNATURES, bundles.BLOCK):
        return None, first
    return reader.read(bundles.BLOCK), reader.read(bundles.BLOCK)


def earlier_manifest(path: Path) -> bytes:
    """Read a manifest from a bundle or a manifest file.

    If it was altered, the far side will not know its id.
    """
    with closing(Reader(path)) as reader:
        _, first = _start(reader)
        if size := bundles.manifest_size(first):
            return reader.read(size)
        if first.startswith(b"{") and reader.size <= bundles.MAX_MANIFEST:
            return first + reader.read(reader.size)
    raise Invalid(f"{path} is neither a bundle nor a bundle's manifest")


class Bundle:
    """An open bundle, read from start to end."""

    def __init__(
        self, path: Path, reader: Reader, trusted: dict[str, Ed25519PublicKey], require: int
    ) -> None:
        self.trusted = list(trusted)
        self._path = path
        self._reader = reader
        slots, block = _start(reader)
        if slots is not None and len(block) < bundles.BLOCK:
            raise self._truncated()
        if (size := bundles.manifest_size(block)) is None:
            raise Invalid(f"{path} does not begin as a bundle does")
        data = self.manifest_bytes = self._exactly(size)
        self._expect(bundles.padding(size) + bundles.header(bundles.SIGNATURE, 64))
        signature = self._exactly(bundles.SIGNATURE_SIZE)
        self._expect(bundles.padding(len(signature)))
        self._signature = signature
        self.countersignatures = bundles.decode_countersignatures(slots) if slots else []
        signers = self._signers(trusted, require)
        self.manifest = bundles.decode_manifest(data)
        if (slots is None) != (self.manifest.format == 1):
            raise Invalid(f"{path} does not begin as a bundle of its format does")
        self.summary = summarise(data, self.manifest, signers)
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

    def is_signed_by(self, key: Ed25519PublicKey) -> bool:
        raw = key.public_bytes_raw()
        return raw in dict(self.countersignatures) or self._is_valid(key, self._signature)

    def _is_valid(self, key: Ed25519PublicKey, signature: bytes) -> bool:
        with suppress(InvalidSignature):
            key.verify(signature, self.manifest_bytes)
            return True
        return False

    def _signers(self, trusted: dict[str, Ed25519PublicKey], require: int) -> list[str]:
        for raw, signature in self.countersignatures:
            if not self._is_valid(Ed25519PublicKey.from_public_bytes(raw), signature):
                raise Invalid(f"A countersignature of {self._path} is wrong: it was altered")
        signers = [name for name, key in trusted.items() if self.is_signed_by(key)]
        if require and not signers:
            raise Invalid(
                f"The signature of {self._path} is wrong: it was altered, or its key is not trusted"
            )
        if len(signers) < require:
            raise Invalid(
                f"{self._path} needs signatures from {require} different trusted keys, and has "
                f"{len(signers)} ({', '.join(signers)}); add one with wheelgate bundle sign"
            )
        return signers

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
def open_bundle(path: Path, trust: Sequence[Path], require: int = 1) -> Iterator[Bundle]:
    """`require` is how many different trusted keys must have signed it."""
    trusted = {fingerprint(key): key for key in map(trusted_key, trust)}
    if len(trusted) < require:
        raise Invalid(
            f"--require {require} needs that many different keys, and --trust gives {len(trusted)}"
        )
    with closing(Reader(path)) as reader:
        yield Bundle(path, reader, trusted, require)


def verify(path: Path, trust: Sequence[Path], progress: Progress, require: int = 1) -> Summary:
    with open_bundle(path, trust, require) as bundle:
        bundle.unpack(None, progress)
        return bundle.summary
