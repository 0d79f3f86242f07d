"""The sockets that the server listens on, and their certificates."""

import errno
import logging
import socket
import ssl
from datetime import UTC, datetime, timedelta

from wheelgate.config.certificates import load_certificate
from wheelgate.config.public_names import PublicNames
from wheelgate.config.settings import Settings
from wheelgate.config.text import read_text
from wheelgate.core.errors import ConfigError

log = logging.getLogger(__name__)
BACKLOG = 2048
RENEW_WITHIN = timedelta(days=60)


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
    load_certificate(context, settings.tls_cert, settings.tls_key, "tls_cert and tls_key")
    context.sni_callback = None
    if names := settings.public_names:
        public = public_names_context(names)

        def choose(client: ssl.SSLObject, host: str | None, _: ssl.SSLContext) -> None:
            if (host or "").lower() in names.hosts:
                client.context = public

        context.sni_callback = choose
    return context


def public_names_context(names: PublicNames) -> ssl.SSLContext:
    from wheelgate.formats.certificates import names_and_expiry  # It loads cryptography.

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    load_certificate(context, names.cert, names.key, f"public_names.cert, {names.cert}")
    covered, expires = names_and_expiry(read_text(names.cert).encode())
    for host in names.hosts:
        if host not in covered and f"*.{host.partition('.')[2]}" not in covered:
            raise ConfigError(f"public_names.cert, {names.cert}, is not for {host}")
    if expires < datetime.now(UTC) + RENEW_WITHIN:
        log.warning("%s is good only until %s; run wheelgate ca create", names.cert, expires.date())
    return context
