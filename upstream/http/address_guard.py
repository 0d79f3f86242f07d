"""The SSRF guard: a public upstream may not send us to a private address."""

import ipaddress
import socket

from aiohttp.abc import AbstractResolver, ResolveResult

from wheelgate.core.errors import UpstreamError

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Refused(UpstreamError):
    """A request that was refused for a reason that a retry cannot change."""


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):
        carried = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or carried or ip
    return ip.is_global and not ip.is_multicast


def literal_address(host: str) -> str | None:
    """The address that a host spells out, in any form that the system takes, such as 2130706433."""
    try:
        return str(socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)[0][4][0])
    except (OSError, UnicodeError):
        return None


def require_public(host: str, addresses: list[str]) -> None:
    if not all(map(is_public, addresses)):
        raise Refused(
            f"a public upstream pointed at {host}, which is a private address "
            "(trusted_hosts can allow it)"
        )


async def addresses_of(resolver: AbstractResolver, host: str) -> list[str]:
    """Empty when the name does not resolve here, as behind a forward proxy."""
    if address := literal_address(host):
        return [address]
    try:
        return [found["host"] for found in await resolver.resolve(host, 0, socket.AF_UNSPEC)]
    except (OSError, UnicodeError):
        return []


class PublicResolver(AbstractResolver):
    """A DNS resolver that refuses private addresses.

    Checks the very addresses that will be connected to, so a name cannot change in between.
    """

    def __init__(self, resolver: AbstractResolver) -> None:
        self._resolver = resolver

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        results = await self._resolver.resolve(host, port, family)
        require_public(host, [found["host"] for found in results])
        return results

    async def close(self) -> None:
        await self._resolver.close()
