"""An upload's form with its attestations, which are far longer than any other kept field."""

import multipart

from wheelgate.core.errors import TooLarge
from wheelgate.core.units import MIB, Size
from wheelgate.gateway.http.forms import UploadForm

MAX_ATTESTATIONS = Size(MIB)


class AttestedForm(UploadForm):
    """Keeps the `attestations` field (PEP 740) too."""

    attestations = b""

    def _take(self, event: multipart.MultipartSegment | bytes | bytearray | None) -> None:
        super()._take(event)
        if self._name == "attestations" and isinstance(event, bytes | bytearray):
            self.attestations += event
            if len(self.attestations) > MAX_ATTESTATIONS:
                raise TooLarge(f"The form's attestations are larger than {MAX_ATTESTATIONS}")
