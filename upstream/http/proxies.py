"""Which forward proxy the environment names for a URL."""

import ipaddress
import urllib.request
from contextlib import suppress

from yarl import URL


class Proxies:
    """The forward proxies and `no_proxy` exemptions that the environment sets."""

    def __init__(self) -> None:
        self._by_scheme = urllib.request.getproxies_environment()
        self._names: list[str] = []
        self._networks: list[ipaddress.IPv4Network | ipaddress.IPv6Network] = []
        for entry in self._by_scheme.get("no", "").lower().replace(",", " ").split():
            try:
                self._networks.append(ipaddress.ip_network(entry.strip("[]"), strict=False))
            except ValueError:
                self._names.append(entry.lstrip("*.") or entry)

    def for_url(self, url: URL) -> URL | None:
        proxy = self._by_scheme.get(url.scheme) or self._by_scheme.get("all")
        if not proxy or self._is_exempt(url):
            return None
        return URL(proxy if "://" in proxy else f"http://{proxy}")

    def _is_exempt(self, url: URL) -> bool:
        """As in curl and pip, a network covers addresses that are written out, not names."""
        with suppress(ValueError):
            address = ipaddress.ip_address(url.raw_host or "")
            if any(address in network for network in self._networks):
                return True
        host = f".{url.host_subcomponent}".lower()
        return any(
            name == "*" or host.endswith(f".{name}") or f"{host}:{url.port}".endswith(f".{name}")
            for name in self._names
        )
