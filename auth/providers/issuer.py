"""An OpenID Connect issuer: its discovery document, its keys, and the check of its ID tokens."""

import logging
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jwt
import msgspec

from wheelgate.auth.roles import Claims
from wheelgate.config.identity_validation import is_secure
from wheelgate.core.errors import Unauthenticated, Unavailable, UpstreamError
from wheelgate.core.single_flight import SingleFlight
from wheelgate.core.units import DAY, MIB, Size
from wheelgate.upstream.http.bodies import read_body
from wheelgate.upstream.http.client import Client

log = logging.getLogger(__name__)

ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512")
CLOCK_SKEW = 60
MAX_TOKEN_AGE = DAY
FRESH_FOR = 600.0
KEPT_IN_OUTAGE = DAY
MIN_INTERVAL = 10.0
"""Between two fetches of the keys, so that made-up key ids cannot flood the issuer."""
MAX_BODY = Size(MIB)

_REASONS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "it has expired (claim exp)",
    jwt.ImmatureSignatureError: "it is not valid yet (claim nbf or iat)",
    jwt.InvalidIssuerError: "its claim iss is another issuer",
    jwt.InvalidSignatureError: "its signature is wrong",
    jwt.InvalidAlgorithmError: "its algorithm is not that of its key",
}


def refusal(reason: str) -> Unauthenticated:
    return Unauthenticated(f"The ID token is refused: {reason}")


def unverified(token: str) -> tuple[Claims, Claims]:
    """Its header and its claims, only for choosing how to check it."""
    try:
        whole = jwt.decode_complete(token, options={"verify_signature": False})
    except (jwt.PyJWTError, ValueError, RecursionError) as error:
        raise refusal("it is not a JWT") from error
    return whole["header"], whole["payload"]


class Issuer:
    """Calls one configured issuer, and the endpoints that it names."""

    def __init__(self, url: str, client: Client) -> None:
        self.url = url
        self._client = client
        self._discovery: Claims = {}
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._asked_at = -math.inf
        self._failure = ""
        self._fetching: SingleFlight[None] = SingleFlight()

    async def discovery(self, must_be_up: bool = False) -> Claims:
        if must_be_up or time.monotonic() - self._fetched_at >= KEPT_IN_OUTAGE:
            await self._refresh()
            if self._failure:
                raise Unavailable(self._failure, MIN_INTERVAL)
        elif time.monotonic() - self._fetched_at >= FRESH_FOR:
            self._fetching.start(None, self._fetch)
        return self._discovery

    async def verify(self, token: str, audience: str) -> Claims:
        """Raises Unauthenticated with the reason, or Unavailable."""
        header, _ = unverified(token)
        if header.get("alg") not in ALGORITHMS:
            raise refusal(f"its algorithm must be one of {', '.join(ALGORITHMS)}")
        key = await self._key(header.get("kid"))
        try:
            claims = jwt.decode(
                token,
                key,
                algorithms=[key.algorithm_name],
                audience=audience,
                issuer=[self.url],
                leeway=CLOCK_SKEW,
                options={"require": ["exp", "iat", "sub", "aud", "iss"]},
            )
        except jwt.InvalidAudienceError as error:
            raise refusal(f"its claim aud must be {audience}") from error
        except (jwt.PyJWTError, TypeError, OverflowError) as error:
            raise refusal(_REASONS.get(type(error), str(error))) from error
        expires = min(int(claims["exp"]), int(claims["iat"]) + MAX_TOKEN_AGE)
        if expires <= time.time():
            raise refusal("it has expired (claim exp), or is over a day old (claim iat)")
        return claims | {"exp": expires}

    async def call(
        self, url: object, headers: Mapping[str, str] | None = None, data: bytes | None = None
    ) -> tuple[int, dict[str, Any]]:
        """The status and the JSON object. A redirect is not followed: it would carry secrets."""
        if not isinstance(url, str) or not is_secure(url):
            raise UpstreamError(f"{self.url} names an endpoint that is missing or not https")
        sent = {"Accept": "application/json", **(headers or {})}
        try:
            async with self._client.request(url, sent, data=data, follow=lambda _: False) as answer:
                body = await read_body(answer, MAX_BODY)
        except UpstreamError as error:
            raise UpstreamError(f"Cannot ask the identity provider: {error}") from error
        try:
            return answer.status, msgspec.json.decode(body, type=dict[str, Any])
        except (ValueError, RecursionError) as error:
            raise UpstreamError(f"{url} answered {answer.status}, and not in JSON") from error

    async def get(self, url: object, headers: Mapping[str, str] | None = None) -> dict[str, Any]:
        status, found = await self.call(url, headers)
        if status != 200:
            raise UpstreamError(f"{url} answered {status}")
        return found

    async def _key(self, key_id: object) -> jwt.PyJWK:
        def find() -> jwt.PyJWK | None:
            if key_id is None and len(self._keys) == 1:
                return self._keys[0]
            return next((key for key in self._keys if key.key_id == key_id), None)

        await self.discovery()
        if find() is None:
            await self._refresh()
        if key := find():
            return key
        if self._failure:
            raise Unavailable(self._failure, MIN_INTERVAL)
        raise refusal("its issuer has no key with its key id")

    async def _refresh(self) -> None:
        await self._fetching.share(None, self._fetch)

    async def _fetch(self) -> None:
        if time.monotonic() - self._asked_at < MIN_INTERVAL:
            return
        try:
            found = await self.get(f"{self.url.rstrip('/')}/.well-known/openid-configuration")
            if found.get("issuer") != self.url:
                raise UpstreamError(
                    f"The issuer {self.url} calls itself {str(found.get('issuer'))[:200]!r}; "
                    "the settings must spell it the same way"
                )
            keys = _signing_keys((await self.get(found.get("jwks_uri"))).get("keys"))
            if not keys:
                raise UpstreamError(f"{self.url} has no RSA or ECDSA signing key")
        except UpstreamError as error:
            log.warning("%s", error)
            self._failure = str(error)
        else:
            self._discovery, self._keys, self._failure = found, keys, ""
            self._fetched_at = time.monotonic()
        finally:
            self._asked_at = time.monotonic()


def _signing_keys(listed: object) -> list[jwt.PyJWK]:
    keys = []
    for each in listed if isinstance(listed, list) else ():
        with suppress(jwt.PyJWTError, ValueError, TypeError, KeyError, NotImplementedError):
            if isinstance(each, dict) and each.get("use", "sig") == "sig":
                keys.append(jwt.PyJWK(each))
    return [key for key in keys if key.algorithm_name in ALGORITHMS]
