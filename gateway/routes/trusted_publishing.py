"""The calls that `uv publish --trusted-publishing` makes, as PyPI answers them."""

from aiohttp import web
from msgspec import Struct

from wheelgate.auth.minting import Minting
from wheelgate.core.errors import Invalid, NotFound, Unauthenticated
from wheelgate.gateway.api.base import json_body, json_response
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.permissions import anyone
from wheelgate.gateway.http.routing import At, Route


class _Body(Struct):
    token: str


class TrustedPublishingRoutes:
    """With no `minting`, no role has an issuer."""

    def __init__(self, minting: Minting | None, audience: str | None, idle_timeout: float) -> None:
        self._minting = minting
        self._audience = audience
        self._idle_timeout = idle_timeout

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/_/oidc/audience", At.ROOT, anyone, self.audience),
            Route("POST", "/_/oidc/mint-token", At.ROOT, anyone, self.mint),
            Route("POST", "/_/oidc/burn-token", At.ROOT, anyone, self.burn),
        ]

    async def audience(self, context: RequestContext) -> web.StreamResponse:
        self._configured()
        return json_response({"audience": self._audience})

    async def mint(self, context: RequestContext) -> web.StreamResponse:
        minting = self._configured()
        try:
            body = await json_body(context, _Body, self._idle_timeout)
            secret, token = await minting.mint(body.token)
        except (Invalid, Unauthenticated) as error:
            code = "invalid-payload" if isinstance(error, Invalid) else "invalid-publisher"
            errors = [{"code": code, "description": str(error)}]
            return json_response({"errors": errors}, error.status)
        return json_response({"token": secret, "expires": int(token.expires_at or 0)})

    async def burn(self, context: RequestContext) -> web.StreamResponse:
        await self._configured().burn((await json_body(context, _Body, self._idle_timeout)).token)
        return json_response({}, 202)

    def _configured(self) -> Minting:
        if self._minting is None:
            raise NotFound("Trusted publishing is off here: no role has an issuer")
        return self._minting
