"""Who a command runs for: the operator at this machine, or a client of this server."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol, TypeVar

if TYPE_CHECKING:
    from wheelgate.auth.principals import Principal
    from wheelgate.gateway.app import App

T = TypeVar("T")


class NotSent(Exception):
    """The client has yet to send a file or a variable."""

    def __init__(self, file: str | None = None, variable: str | None = None) -> None:
        self.file, self.variable = file, variable


class RemoteCaller(Protocol):
    """The client that sent a command, and the running server's application."""

    principal: "Principal"

    def run(self, work: Callable[["App"], Awaitable[T]], offline: bool = False) -> T: ...

    def file(self, name: str) -> bytes:
        """One of the client's. Ask before any work: the command starts again once it is sent."""

    def variable(self, name: str) -> str:
        """One of the client's, as for `file`."""

    def write(self, text: str | bytes, err: bool) -> None: ...

    def show_progress(self, label: str, done: int, total: int) -> None: ...


remote_caller: ContextVar[RemoteCaller | None] = ContextVar("remote_caller", default=None)


def caller() -> "Principal":
    """The principal that a command gives to its service."""
    from wheelgate.auth.principals import OPERATOR  # Commands with no store never need it.

    remote = remote_caller.get()
    return remote.principal if remote else OPERATOR
