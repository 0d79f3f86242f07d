"""Where a request really came from, and the URL that its sender knows us by."""

import ipaddress
import re

from aiohttp import hdrs, web

from wheelgate.config.settings import Settings
from wheelgate.core.errors import Invalid

_BASE = re.compile(r"https?://[\w.:\[\]-]{1,260}(?:/[\w.~%-]+)*", re.ASCII)


class Forwarding:
    """X-Forwarded headers count only when they come from one of `trusted_proxies`."""

    def __init__(self, settings: Settings) -> None:
        self._proxies = [
            ipaddress.ip_network(each, strict=False) for each in settings.trusted_proxies
        ]
        self._public_url = (settings.public_url or "").rstrip("/")
        self._files_url = (settings.files_url or "").rstrip("/")
        self._prefix = settings.path_prefix.rstrip("/")
        self._hostnames = {
            host.lower() for index in settings.index.values() for host in index.hostnames
        }

    def path(self, request: web.BaseRequest) -> str:
        """Undecoded, without the query or our prefix."""
        path = request.raw_path.partition("?")[0]
        if not path.startswith("/"):  # The absolute form, as sent to a proxy.
            path = request.rel_url.raw_path
        return path[len(self._prefix) :] if path.startswith(f"{self._prefix}/") else path

    def client(self, request: web.BaseRequest) -> str:
        """The last address that is not a proxy of ours; those before it are its own claim."""
        address = request.remote or ""
        chain = ",".join(request.headers.getall(hdrs.X_FORWARDED_FOR, ())).split(",")
        while chain and chain[-1].strip() and self._is_proxy(address):
            address = chain.pop().strip()[:64]
        return address

    def host(self, request: web.BaseRequest) -> str:
        return self._forwarded(request, hdrs.X_FORWARDED_HOST) or request.host

    def base_url(self, request: web.BaseRequest) -> str:
        """With no slash at its end."""
        host = self.host(request)
        if self._public_url and without_port(host) not in self._hostnames:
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

    def _is_proxy(self, address: str | None) -> bool:
        try:
            ip = ipaddress.ip_address(address or "")
        except ValueError:
            return False
        return any((getattr(ip, "ipv4_mapped", None) or ip) in network for network in self._proxies)


def without_port(host: str) -> str:
    return re.sub(r":\d+$", "", host).lower()
