"""The check of a workload's ID token."""

from collections.abc import Iterable

from wheelgate.auth.providers.issuer import Issuer, refusal, unverified
from wheelgate.auth.roles import Claims


class WorkloadIssuers:
    """The issuers that roles name. No other is ever called."""

    def __init__(self, issuers: Iterable[Issuer], audience: str) -> None:
        self._issuers = {issuer.url: issuer for issuer in issuers}
        self._audience = audience

    async def verify(self, token: str) -> Claims:
        named = unverified(token)[1].get("iss")
        if not isinstance(named, str) or named not in self._issuers:
            raise refusal(f"no role has its claim iss, {str(named)[:200]!r}, as its issuer")
        return await self._issuers[named].verify(token, self._audience)
