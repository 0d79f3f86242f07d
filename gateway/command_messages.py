"""What a remote command's client and server send each other.

The answer is a JSON array with one `CommandOutput` on each line, sent as the command runs. Blank
lines keep the connection alive. Only `exit` says how the command ended.
"""

from typing import Annotated

from msgspec import Meta, Struct

from wheelgate.core.units import MIB, Size

PROTOCOL = 1
"""Raised only when an older client would misread the answer. Releases may differ without that."""
MAX_FILES = Size(MIB)
"""All of a command's input files together."""
MAX_CALL = Size(2 * MIB)
MAX_OUTPUT = Size(256 * MIB)
"""One line of the answer."""
HEARTBEAT = 10.0


class CommandCall(Struct):
    """A command line, without `wheelgate`, and the client's files and variables that it names."""

    arguments: list[str]
    files: dict[str, bytes] = {}
    variables: dict[str, str] = {}
    protocol: int = PROTOCOL
    version: str | None = None
    """The client's release."""


class CommandProgress(Struct):
    """How much of some work is done."""

    label: str
    done: int
    total: int


class CommandOutput(Struct, omit_defaults=True):
    """One thing that a command did."""

    text: str | None = None
    is_error: bool = False
    """The text is for standard error."""
    is_document: bool = False
    """The text is to be written as UTF-8, exactly as it is."""
    progress: CommandProgress | None = None
    needs_file: str | None = None
    """Nothing was run: call again with this file."""
    needs_variable: str | None = None
    exit: Annotated[int, Meta(ge=0, le=255)] | None = None

    @property
    def is_last(self) -> bool:
        return (self.exit, self.needs_file, self.needs_variable) != (None, None, None)
