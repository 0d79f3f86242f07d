"""Signing people in by OpenID Connect's code flow with PKCE, and checking them again later."""

import base64
import hashlib
import hmac
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import quote_plus, urlencode

from yarl import URL

from wheelgate.auth.people import Identity
from wheelgate.auth.providers.issuer import Issuer, refusal
from wheelgate.auth.roles import Claims, claim
from wheelgate.config.identity import Sso
from wheelgate.config.identity_validation import is_secure
from wheelgate.config.secrets import read_secret
from wheelgate.core.errors import Unauthenticated, UpstreamError
from wheelgate.store.tables.people import Person
from wheelgate.upstream.http.credentials import basic

log = logging.getLogger(__name__)

FLOW_LIFETIME = 900
_WANTED_SCOPES = ("profile", "email", "groups", "offline_access")


class _InvalidGrant(Unauthenticated):
    """The provider does not take this code or refresh token."""


def _derive(cookie: str, purpose: str, flow: str) -> str:
    """A flow's secrets all come from the browser's cookie, so no node has to store them."""
    return hmac.digest(
        cookie.encode(), f"{purpose} {flow}".encode(errors="replace"), "sha256"
    ).hex()


class SsoProvider:
    """The provider in `[sso]`."""

    def __init__(
        self, settings: Sso, issuer: Issuer, keep: Callable[[Person, str], Awaitable[None]]
    ) -> None:
        """`keep` stores a refresh token that has replaced a person's old one."""
        self._settings = settings
        self._issuer = issuer
        self._keep = keep
        self._secret()  # So that a missing file stops the start.

    async def begin(self, cookie: str, callback: str, place: str) -> str:
        """The provider's URL to send the browser to. `finish` gives `place` back."""
        discovery = await self._issuer.discovery(must_be_up=True)
        endpoint = discovery.get("authorization_endpoint")
        if not isinstance(endpoint, str) or not is_secure(endpoint):
            raise UpstreamError(f"{self._issuer.url} has no https authorization endpoint")
        offered = discovery.get("scopes_supported") or ("profile",)
        scopes = self._settings.scopes or [each for each in _WANTED_SCOPES if each in offered]
        flow = f"{int(time.time())}.{secrets.token_hex(8)}.{place.encode().hex()}"
        challenge = hashlib.sha256(_derive(cookie, "verifier", flow).encode()).digest()
        query = {
            "response_type": "code",
            "client_id": self._settings.client_id,
            "redirect_uri": callback,
            "scope": " ".join(dict.fromkeys(("openid", *scopes))),
            "state": f"{flow}.{_derive(cookie, 'state', flow)}",
            "nonce": _derive(cookie, "nonce", flow),
            "code_challenge": base64.urlsafe_b64encode(challenge).decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        return str(URL(endpoint).update_query(query))

    async def finish(
        self, cookie: str, callback: str, query: Mapping[str, str]
    ) -> tuple[Identity, str]:
        """From what the provider sent the browser back with. Raises Unauthenticated."""
        flow, _, proof = query.get("state", "").rpartition(".")
        expected = _derive(cookie, "state", flow).encode()
        if not cookie or not hmac.compare_digest(proof.encode(errors="replace"), expected):
            raise Unauthenticated("This sign-in was not begun in this browser (its state is wrong)")
        begun, _, place = flow.split(".")
        if time.time() - int(begun) > FLOW_LIFETIME:
            raise Unauthenticated("This sign-in took too long; try again")
        if "error" in query:
            reason = query.get("error_description") or query["error"]
            raise Unauthenticated(f"The identity provider refused: {reason[:300]}")
        granted = await self._exchange(
            grant_type="authorization_code",
            code=query.get("code", ""),
            redirect_uri=callback,
            code_verifier=_derive(cookie, "verifier", flow),
        )
        claims = await self._verified(str(granted.get("id_token")))
        if claims.get("nonce") != _derive(cookie, "nonce", flow):
            raise refusal("its nonce is not this sign-in's")
        identity = await self._identity(claims, granted, "")
        if not identity.refresh_token:
            log.warning(
                "The identity provider gave no refresh token, so %r must sign in again within "
                "sso.outage_grace; allow this client the refresh_token grant",
                identity.name,
            )
        return identity, bytes.fromhex(place).decode()

    async def check(self, person: Person) -> Identity | None:
        """None if the provider no longer knows them. Raises if it did not say."""
        issuer, _, subject = person.subject.partition(" ")
        if issuer != self._issuer.url:
            return None
        try:
            granted = await self._exchange(
                grant_type="refresh_token", refresh_token=person.refresh_token or ""
            )
        except _InvalidGrant:
            return None
        if isinstance(renewed := granted.get("refresh_token"), str):
            await self._keep(person, renewed)  # The old one is spent, whatever fails below.
        claims: Claims = {"sub": subject}
        if "id_token" in granted:
            claims = await self._verified(str(granted["id_token"]))
        if claims["sub"] != subject:
            raise refusal("its claim sub is another person")
        return await self._identity(claims, granted, person.name)

    async def _verified(self, token: str) -> Claims:
        client = self._settings.client_id
        claims = await self._issuer.verify(token, client)
        if claims.get("azp", client) != client:
            raise refusal("its claim azp is another client")
        return claims

    async def _identity(self, claims: Claims, granted: Claims, known_name: str) -> Identity:
        settings = self._settings
        endpoint = (await self._issuer.discovery()).get("userinfo_endpoint")
        if claim(claims, settings.groups_claim) is None and endpoint:
            bearer = {"Authorization": f"Bearer {granted.get('access_token')}"}
            more = await self._issuer.get(endpoint, bearer)
            if more.get("sub") != claims["sub"]:
                raise Unauthenticated("The identity provider described another person")
            claims = {**claims, **more}
        groups = claim(claims, settings.groups_claim) or []
        name = claim(claims, settings.name_claim) or known_name or claims.get("email")
        refresh_token = granted.get("refresh_token")
        return Identity(
            "sso",
            f"{self._issuer.url} {claims['sub']}",
            str(name or claims["sub"]),
            list(map(str, groups if isinstance(groups, list) else [groups])),
            refresh_token if isinstance(refresh_token, str) else None,
        )

    async def _exchange(self, **form: str) -> dict[str, Any]:
        discovery, client = await self._issuer.discovery(), self._settings.client_id
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        methods = discovery.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        if (secret := self._secret()) and "client_secret_basic" in methods:
            headers["Authorization"] = basic(quote_plus(client), quote_plus(secret))
        else:
            form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
        body = urlencode(form, errors="replace").encode()
        status, answer = await self._issuer.call(discovery.get("token_endpoint"), headers, body)
        if status < 500 and answer.get("error") == "invalid_grant":
            raise _InvalidGrant("The identity provider did not accept this sign-in; try again")
        if status != 200 or "error" in answer:
            reason = str(answer.get("error", status))[:200]
            raise UpstreamError(f"The identity provider refused the gateway's request: {reason!r}")
        return answer

    def _secret(self) -> str | None:
        return read_secret(self._settings, "client_secret", "sso")
