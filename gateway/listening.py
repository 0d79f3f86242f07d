"""The sockets that the server listens on."""

import errno
import socket
import ssl

from config.errors import ConfigError
from config.settings import Settings

BACKLOG = 2048


def listen(settings: Settings) -> socket.socket:
    address = f"{settings.host}:{settings.port}"
    try:
        family, *_, where = socket.getaddrinfo(
            settings.host or None, settings.port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )[0]
        # Naming the protocol makes asyncio turn off Nagle's algorithm on each connection.
        listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(where)
            listener.listen(BACKLOG)
        except OSError:
            listener.close()
            raise
    except (OSError, UnicodeError) as error:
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


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    if settings.tls_cert is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        raise ConfigError(f"Cannot use tls_cert and tls_key: {error.strerror}") from error
    return context
