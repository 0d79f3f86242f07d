"""The sockets that the server listens on."""

import errno
import socket
import ssl

from wheelgate.config.settings import Settings
from wheelgate.core.errors import ConfigError

BACKLOG = 2048


def listen(settings: Settings, port: int | None = None, shared: bool = False) -> socket.socket:
    port = port or settings.port
    try:
        listener = _bind(settings.host, port, shared)
    except (OSError, UnicodeError) as error:
        address = f"{settings.host}:{port}"
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ConfigError(
                f"{address} is already in use; stop that program or use --port"
            ) from error
        raise ConfigError(
            f"Cannot listen on {address}: {getattr(error, 'strerror', error)}"
        ) from error
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Drops a client that stops reading.
        milliseconds = min(int(settings.idle_timeout * 1000), 2**31 - 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
    return listener


def listen_together(settings: Settings) -> list[socket.socket]:
    """A socket for each worker, among which the kernel spreads the connections."""
    # A shared socket would quietly join another server's, so an unshared one is tried first.
    with listen(settings) as probe:
        port = probe.getsockname()[1]
    return [listen(settings, port, shared=True) for _ in range(settings.workers)]


def _bind(host: str, port: int, shared: bool) -> socket.socket:
    found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    # Naming the protocol makes asyncio turn off Nagle's algorithm on each connection.
    listener = socket.socket(found[0][0], socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, shared)
        listener.bind(found[0][4])
        listener.listen(BACKLOG)
    except OSError:
        listener.close()
        raise
    return listener


def tls_context(settings: Settings, renewed: ssl.SSLContext | None = None) -> ssl.SSLContext | None:
    """A new context with the certificate, unless one in use is to be `renewed` with it."""
    if settings.tls_cert is None:
        return None
    context = renewed or ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        raise ConfigError(f"Cannot use tls_cert and tls_key: {error.strerror}") from error
    return context
