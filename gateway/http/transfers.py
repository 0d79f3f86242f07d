"""Sending a large body as fast as its client reads, with no task and little memory."""

import asyncio
import os
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from wheelgate.core.units import KIB

PIECE = 256 * KIB
PIECES_PER_TURN = 4


class Client(Protocol):
    """What a transfer needs of its connection."""

    transport: asyncio.Transport
    is_paused: bool


def reset(transport: asyncio.Transport) -> None:
    """Break a connection off. To an HTTP/1.0 proxy a plain close looks like the end of the body."""
    with suppress(OSError, AttributeError):
        connection = transport.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    transport.abort()


class Transfer:
    """A head, and then a range of some bytes or of an open file, written a piece at a time.

    It closes the file, which is given as a descriptor. If the file is written to meanwhile, the
    transfer is broken off, since the check of its hash no longer holds.
    """

    def __init__(self, head: bytes, body: memoryview | int, start: int, stop: int) -> None:
        self._head = head
        self._body = body
        self._position = start
        self._stop = stop
        self._modified = os.fstat(body).st_mtime_ns if isinstance(body, int) else None
        self._done: Callable[[bool], None] | None = None

    def start(self, client: Client, done: Callable[[bool], None]) -> None:
        self._client, self._done = client, done
        self._step()

    def resume(self) -> None:
        # Not from inside the transport's own flush.
        asyncio.get_running_loop().call_soon(self._step)

    def finish(self, is_complete: bool) -> None:
        done, self._done = self._done, None
        if done is not None:
            self._release()
            if not is_complete:
                reset(self._client.transport)
            done(is_complete)

    def _release(self) -> None:
        if isinstance(self._body, int):
            os.close(self._body)

    def _require_unchanged(self) -> None:
        if isinstance(self._body, int) and os.fstat(self._body).st_mtime_ns != self._modified:
            raise OSError("The file changed while it was being sent")

    def _step(self) -> None:
        if self._done is not None:
            try:
                if self._client.transport.is_closing():
                    raise ConnectionResetError
                self._write()
            except (OSError, EOFError):
                self.finish(is_complete=False)
            if self._position == self._stop and not self._head:
                self.finish(is_complete=True)

    def _write(self) -> None:
        client, body = self._client, self._body
        for _ in range(PIECES_PER_TURN):
            if client.is_paused or (self._position == self._stop and not self._head):
                return
            start, size = self._position, min(PIECE, self._stop - self._position)
            piece = os.pread(body, size, start) if isinstance(body, int) else body[start:][:size]
            if len(piece) < size:
                raise EOFError
            if start + size == self._stop:
                self._require_unchanged()
            client.transport.writelines((self._head, piece) if self._head else (piece,))
            self._head, self._position = b"", start + size
        if self._position < self._stop and not client.is_paused:
            self.resume()


class SendFile(Transfer):
    """A file on a connection with no TLS, which the kernel sends by itself."""

    _body: int
    _watched: int | None = None

    def resume(self) -> None:
        """It watches the socket itself."""

    def _write(self) -> None:
        transport = self._client.transport
        target = self._watched or transport.get_extra_info("socket").fileno()
        if self._watched is not None:
            self._require_unchanged()
        with suppress(BlockingIOError):
            if self._head and not transport.get_write_buffer_size():
                self._head = self._head[os.write(target, self._head) :]
            if self._position < self._stop and not (
                self._head or transport.get_write_buffer_size()
            ):
                sent = os.sendfile(target, self._body, self._position, self._stop - self._position)
                if not sent:
                    raise EOFError
                self._position += sent
        if self._watched is None and (self._head or self._position < self._stop):
            # A loop watches no descriptor that one of its transports has.
            self._watched = os.dup(target)
            asyncio.get_running_loop().add_writer(self._watched, self._step)

    def _release(self) -> None:
        super()._release()
        if self._watched is not None:
            asyncio.get_running_loop().remove_writer(self._watched)
            os.close(self._watched)


def transfer_for(
    is_tls: bool, head: bytes, body: memoryview | int, start: int, stop: int
) -> Transfer:
    kind = SendFile if isinstance(body, int) and not is_tls else Transfer
    return kind(head, body, start, stop)
