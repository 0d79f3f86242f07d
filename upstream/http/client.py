"""The outbound HTTP client: credentials, proxies, TLS, redirects and the address guard."""

import ssl
import string
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Self
from urllib.parse import quote, urlsplit

import aiohttp
from aiohttp import ClientResponse, ClientSession
from aiohttp.abc import AbstractResolver
from yarl import URL

from wheelgate.config.certificates import load_certificate
from wheelgate.config.indexes import FollowerSettings, RemoteSettings
from wheelgate.core import VERSION
from wheelgate.core.errors import ConfigError
from wheelgate.core.units import Size
from wheelgate.upstream.http.address_guard import (
    PublicResolver,
    Refused,
    addresses_of,
    is_public,
    literal_address,
    require_public,
)
from wheelgate.upstream.http.bodies import read_body
from wheelgate.upstream.http.credentials import Credentials, basic_from, origin, origins_of
from wheelgate.upstream.http.proxies import Proxies
from wheelgate.upstream.http.retries import FirstByteTimeout, Transient, retry, status_error

MAX_REDIRECTS = 10
WHOLE = (200, 203)
"""The statuses of a whole body. A proxy that has touched it may say 203."""
FIRST_BYTE_TIMEOUTS = 3
"""A proxy sends nothing while it fetches, so an answer may take this many timeouts to begin."""
MAX_HEADER = 64 * 1024
USER_AGENT = f"wheelgate/{VERSION} (PyPI gateway)"
_REDIRECTS = (301, 302, 303, 307, 308)
_UNQUOTED = {code: f"%{code:02X}" for code in (*range(33), *b'"<>\\^`{|}', 127)}


def exact_url(text: str) -> URL:
    """The URL as it was written: quoting it again would break a signature."""
    if not text.isascii():
        if not (host := urlsplit(text).netloc).isascii():
            text = text.replace(host, URL(f"//{host}").raw_authority, 1)
        text = quote(text, safe=string.punctuation, errors="surrogateescape")
    return URL(text.translate(_UNQUOTED), encoded=True)


def without_credentials(url: str) -> str:
    """An index's URL with no credentials, fit to be stored and shown."""
    return str(URL(url).with_user(None).with_query(None)).rstrip("/") + "/"


@contextmanager
def network_errors(host: str | None) -> Iterator[None]:
    """Turn network exceptions into upstream errors.

    Name the cause and the host, never the URL, whose query may be a signature.
    """
    try:
        yield
    except aiohttp.ClientConnectorCertificateError as error:
        reason = getattr(error.certificate_error, "verify_message", "it was refused")
        raise Refused(
            f"the certificate of {host} is not trusted ({reason}); name its CA in ca_file"
        ) from error
    except aiohttp.ClientHttpProxyError as error:
        raise Transient(f"the proxy answered {error.status} for {host}") from None
    except TimeoutError as error:
        raise Transient(f"{host} did not answer in time") from error
    except aiohttp.ClientConnectorError as error:
        through = "the proxy for " if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
        reason = type(error.os_error).__name__
        raise Transient(f"cannot connect to {through}{host} ({reason})") from error
    except (aiohttp.InvalidURL, ValueError) as error:
        raise Refused(f"{host or 'the upstream'} gave a URL that cannot be used") from error
    except (aiohttp.ClientError, OSError) as error:
        raise Transient(f"the connection to {host} broke ({type(error).__name__})") from error


def trusting(ca_files: Iterable[Path]) -> ssl.SSLContext:
    """For outbound connections: the system's CAs, and these."""
    context = ssl.create_default_context()
    for file in ca_files:
        try:
            context.load_verify_locations(file)
        except OSError as error:
            raise ConfigError(f"Cannot use the ca_file {file}: {error.strerror}") from error
    return context


class Client:
    """The HTTP client of one index."""

    def __init__(
        self,
        name: str,
        settings: RemoteSettings,
        ca_file: Path | None = None,
        offline: bool = False,
        resolver: AbstractResolver | None = None,
    ) -> None:
        self.credentials = Credentials(name, settings)
        self.offline = offline or settings.offline
        self._name = name
        self._settings = settings
        self._ca_files = [file for file in (ca_file, settings.ca_file) if file]
        self._resolver = resolver or aiohttp.ThreadedResolver()
        self._origins = {each for url in settings.urls for each in origins_of(URL(url))}
        self._proxies = Proxies()
        self._sessions: dict[bool, ClientSession] = {}
        self._is_internal: bool | None = None
        if self._ca_files or settings.client_cert:
            _ = self._own_tls  # So that a bad file stops the start.

    @classmethod
    def for_url(
        cls, url: str, ca_file: Path | None, offline: bool = False, uses_netrc: bool = True
    ) -> Self:
        """A client for a URL that is no index's."""
        settings = FollowerSettings(follow=url, uses_default_netrc=uses_netrc)
        return cls("", settings, ca_file, offline)

    def is_own(self, url: URL) -> bool:
        return origin(url) in self._origins

    @asynccontextmanager
    async def request(
        self,
        url: str,
        headers: Mapping[str, str],
        *,
        data: bytes | None = None,
        follow: Callable[[URL], bool] = lambda _: True,
        is_last_resort: bool = True,
    ) -> AsyncIterator[ClientResponse]:
        """GET, or POST `data`. A redirect that `follow` declines is itself the answer.

        A slow first byte gets extra time only if `is_last_resort`: there is nowhere else to ask.
        """
        if self.offline:
            raise Refused("the gateway is offline")
        with network_errors(None):
            target = exact_url(url)
        for _ in range(MAX_REDIRECTS + 1):
            with network_errors(target.raw_host):
                async with await self._send(target, headers, data, is_last_resort) as response:
                    location = response.status in _REDIRECTS and response.headers.get("Location")
                    if not location or not follow(target := target.join(exact_url(location))):
                        yield response
                        return
        raise Refused(f"{target.raw_host} redirected more than {MAX_REDIRECTS} times")

    async def read(self, url: str, headers: Mapping[str, str], limit: Size) -> bytes | None:
        """A whole body, with retries. None for a 404."""

        async def once() -> bytes | None:
            async with self.request(url, headers) as response:
                if response.status not in (*WHOLE, 404):
                    raise status_error(response)
                return await read_body(response, limit) if response.status in WHOLE else None

        return await retry(once)

    async def _send(
        self, url: URL, headers: Mapping[str, str], data: bytes | None, is_last_resort: bool
    ) -> ClientResponse:
        if url.scheme not in ("http", "https") or not url.raw_host:
            raise Refused("the upstream pointed at a URL that is not http or https")
        sent = dict(headers)
        proxy_headers: dict[str, str] = {}
        guarded = await self._is_guarded(url)
        authorization = self.credentials.header_for(url) or basic_from(url)
        # A public upstream that anyone may read through us must not borrow our logins.
        if not (authorization or self.is_own(url)) and (self.credentials.exist or not guarded):
            authorization = self.credentials.header_for_other_host(url)
        if authorization:
            sent["Authorization"] = authorization
        proxy = self._proxies.for_url(url)
        if proxy and (authorization := basic_from(proxy)):
            tunnelled = url.scheme == "https"
            (proxy_headers if tunnelled else sent)["Proxy-Authorization"] = authorization
        if guarded and (proxy or literal_address(url.raw_host)):
            # Neither of these passes through the session's resolver.
            require_public(url.raw_host, await addresses_of(self._resolver, url.raw_host))
        secure = url.scheme == "https" or (proxy and proxy.scheme == "https")
        timeout = self._settings.timeout
        first_byte = timeout * (FIRST_BYTE_TIMEOUTS if is_last_resort else 1)
        try:
            response = await self._session(guarded and not proxy).request(
                "GET" if data is None else "POST",
                url.with_user(None),
                headers=sent,
                data=data,
                allow_redirects=False,
                proxy=proxy and proxy.with_user(None),
                proxy_headers=proxy_headers or None,
                ssl=(self._own_tls if self.is_own(url) else self._tls) if secure else True,
                timeout=aiohttp.ClientTimeout(total=None, connect=timeout, sock_read=first_byte),
            )
        except aiohttp.SocketTimeoutError as error:
            raise FirstByteTimeout(f"{url.raw_host} did not answer in time") from error
        if response.connection and response.connection.protocol:
            response.connection.protocol.read_timeout = timeout
        return response

    async def _is_guarded(self, url: URL) -> bool:
        if self.is_own(url) or url.raw_host in self._settings.trusted_hosts:
            return False
        if self._is_internal is None:
            hosts = {host for _, host, _ in self._origins}
            found = [await addresses_of(self._resolver, host) for host in hosts]
            if not all(found):
                return True
            self._is_internal = not any(is_public(one) for each in found for one in each)
        return not self._is_internal

    def _session(self, guarded: bool) -> ClientSession:
        if guarded not in self._sessions:
            resolver = PublicResolver(self._resolver) if guarded else self._resolver
            self._sessions[guarded] = ClientSession(
                # Pages must not queue behind long downloads, so those are limited by their caller.
                connector=aiohttp.TCPConnector(resolver=resolver, limit=0, keepalive_timeout=60),
                headers={"User-Agent": USER_AGENT, "Accept-Encoding": "gzip"},
                # Some servers label an sdist as gzip-encoded; inflating it would break its hash.
                auto_decompress=False,
                cookie_jar=aiohttp.DummyCookieJar(),
                read_bufsize=256 * 1024,
                max_field_size=MAX_HEADER,
            )
        return self._sessions[guarded]

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return trusting(self._ca_files)

    @cached_property
    def _own_tls(self) -> ssl.SSLContext:
        """A client certificate is a credential, so other hosts are not shown it."""
        if self._settings.client_cert is None:
            return self._tls
        context = trusting(self._ca_files)
        cert, key = self._settings.client_cert, self._settings.client_key
        load_certificate(context, cert, key, f"index.{self._name}.client_cert")
        return context

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()
