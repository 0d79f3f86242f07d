"""Countersigning a bundle in place."""

import fcntl
import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from wheelgate.airgap.bundles.keys import fingerprint, signing_key
from wheelgate.airgap.bundles.reader import Summary, open_bundle
from wheelgate.airgap.bundles.volumes import Reader
from wheelgate.core.errors import Conflict, Invalid
from wheelgate.formats import bundles
from wheelgate.store.blobs.copying import Progress, file_errors


class Signed(Struct):
    """The report of a countersigning."""

    bundle: Summary
    key: str
    is_new: bool
    """False if this key had signed it already."""
    changed: str
    """The file that holds the signatures."""


def sign(path: Path, key_file: Path, trust: Sequence[Path], progress: Progress) -> Signed:
    """Check every byte, and then add a signature with one write to one disk sector."""
    key = signing_key(key_file)
    with closing(Reader(path)) as reader:
        first = reader.paths[0]
    with file_errors("write", first), first.open("r+b", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(f"{path} is being signed by another process") from None
        with open_bundle(path, trust, 1 if trust else 0) as bundle:
            if bundle.manifest.format == 1:
                raise Invalid(f"{path} is in format 1, which holds one signature; export it again")
            bundle.unpack(None, progress)
        public = key.public_key()
        if is_new := not bundle.is_signed_by(public):
            if os.fstat(file.fileno()).st_size < 2 * bundles.BLOCK:
                raise Invalid(f"{first} is too short to hold the signatures; join the parts first")
            signatures = [*bundle.countersignatures]
            signatures.append((public.public_bytes_raw(), key.sign(bundle.manifest_bytes)))
            os.pwrite(file.fileno(), bundles.encode_countersignatures(signatures), bundles.BLOCK)
            os.fsync(file.fileno())
    return Signed(bundle.summary, fingerprint(public), is_new, str(first))
