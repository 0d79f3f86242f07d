"""Where a request really came from, and the URL that its sender knows us by."""

import ipaddress
import re
from functools import lru_cache

from aiohttp import hdrs, web

from wheelgate.config.settings import Settings
from wheelgate.core.errors import Invalid
from wheelgate.core.names import printable

_PORT = re.compile(r":\d+$")
_BASE = re.compile(r"https?://[\w.:\[\]-]{1,260}(?:/[\w.~%-]+)*", re.ASCII)


class Forwarding:
    """Reads X-Forwarded headers, which count only from one of `trusted_proxies`."""

    def __init__(self, settings: Settings) -> None:
        self._proxies = [
            ipaddress.ip_network(each, strict=False) for each in settings.trusted_proxies
        ]
        self._public_url = (settings.public_url or "").rstrip("/")
        self._files_url = (settings.files_url or "").rstrip("/")
        self._prefix = settings.path_prefix.rstrip("/")
        self.mounts = {
            host.lower(): name for name, index in settings.index.items() for host in index.hostnames
        }
        """The index that each host name stands for."""
        self._public_names = names = settings.public_names
        if names:
            self.mounts |= dict.fromkeys(names.hosts, names.index or settings.default_index or "")
        self._is_proxy = lru_cache(4096)(self._is_listed)
        self.client_of = lru_cache(4096)(self._last_untrusted)
        """The client's address, from the peer's and X-Forwarded-For."""

    def path(self, request: web.BaseRequest) -> str:
        """Undecoded, without the query or our prefix."""
        path = request.raw_path.partition("?")[0]
        if not path.startswith("/"):  # The absolute form, as sent to a proxy.
            path = request.rel_url.raw_path
        return path[len(self._prefix) :] if path.startswith(f"{self._prefix}/") else path

    def client(self, request: web.BaseRequest) -> str:
        chain = ",".join(request.headers.getall(hdrs.X_FORWARDED_FOR, ()))
        return self.client_of(request.remote or "", chain)

    def host(self, request: web.BaseRequest) -> str:
        claimed = request.headers.get(hdrs.X_FORWARDED_HOST, "")
        return self.host_of(request.remote or "", request.host, claimed)

    def host_of(self, peer: str, host: str, claimed: str) -> str:
        return (claimed and self._is_proxy(peer) and claimed.rpartition(",")[2].strip()) or host

    def mounted(self, host: str) -> str:
        return self.mounts.get(_PORT.sub("", host).lower(), "") if self.mounts else ""

    def public_files_url(self, host: str) -> str:
        """For one of `public_names`, the URL of the one that has the files; else empty."""
        names = self._public_names
        is_public = names and _PORT.sub("", host).lower() in names.hosts
        return f"https://{names.files_host.lower()}" if names and is_public else ""

    def base_url(self, request: web.BaseRequest) -> str:
        """With no slash at its end."""
        host = self.host(request)
        if self._public_url and (not self.mounted(host) or self.public_files_url(host)):
            return self._public_url
        scheme = self._forwarded(request, hdrs.X_FORWARDED_PROTO) or request.scheme
        prefix = self._forwarded(request, "X-Forwarded-Prefix").rstrip("/")
        if not prefix and request.raw_path.startswith(f"{self._prefix}/"):
            prefix = self._prefix
        if not _BASE.fullmatch(base := f"{scheme.lower()}://{host}{prefix}"):
            raise Invalid("The Host or X-Forwarded headers do not make a URL")
        return base

    def files_url(self, request: web.BaseRequest) -> str:
        return self._files_url or self.base_url(request)

    def _forwarded(self, request: web.BaseRequest, name: str) -> str:
        value = request.headers.get(name, "")
        return value.rpartition(",")[2].strip() if value and self._is_proxy(request.remote) else ""

    def _last_untrusted(self, address: str, forwarded_for: str) -> str:
        """The last address that is not a proxy of ours; those before it are its own claim."""
        chain = forwarded_for.split(",")
        while chain and chain[-1].strip() and self._is_proxy(address):
            address = printable(chain.pop().strip()[:64])
        return address

    def _is_listed(self, address: str | None) -> bool:
        try:
            ip = ipaddress.ip_address(address or "")
        except ValueError:
            return False
        return any((getattr(ip, "ipv4_mapped", None) or ip) in network for network in self._proxies)
