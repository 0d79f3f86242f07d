"""wheelgate login and logout, which run on a developer's machine and need no store."""

import asyncio
import os
import re
import secrets
import socket
import sys
import threading
import time
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Annotated, Any, TypeVar

import aiohttp
import click
import msgspec
from yarl import URL

from wheelgate.core.errors import Invalid, Unauthenticated, Unavailable, WheelgateError
from wheelgate.core.login_codes import code_of
from wheelgate.core.names import printable
from wheelgate.gateway.cli.gateway_url import base_of
from wheelgate.gateway.cli.saved_logins import SavedLogin, remembered
from wheelgate.upstream.http.client import network_errors, trusting
from wheelgate.upstream.http.proxies import Proxies

T = TypeVar("T")
POLL_INTERVAL = 1.0
PATIENCE = 600
_NAME = r"^[\w.-]+\Z"


class _Account(msgspec.Struct):
    name: str
    token: Annotated[str, msgspec.Meta(pattern=_NAME)]
    uploads: list[Annotated[str, msgspec.Meta(pattern=_NAME)]]


class _Collected(msgspec.Struct):
    """Checked, since it is written into files that hold other logins."""

    token: Annotated[str, msgspec.Meta(pattern=r"^wg_\w+\Z")] | None = None
    expires: str | None = None


class _Gateway:
    """The management API of the gateway at `base`."""

    def __init__(self, session: aiohttp.ClientSession, base: str) -> None:
        self._session = session
        self._base = base

    async def call(
        self, method: str, path: str, shape: type[T], token: str = "", body: object = None
    ) -> T:
        url = URL(f"{self._base}/-/api/{path}")
        with network_errors(url.host):
            async with self._session.request(
                method,
                url,
                json=body,
                headers={"Authorization": f"Bearer {token}"} if token else {},
                proxy=Proxies().for_url(url),
                allow_redirects=False,
            ) as response:
                status, answer = response.status, await response.read()
        with suppress(ValueError, KeyError, RecursionError):
            if status < 300:
                return msgspec.json.decode(answer, type=shape)
            message = printable(msgspec.json.decode(answer, type=dict[str, str])["error"])
            raise (Unauthenticated if status == 401 else WheelgateError)(message)
        raise Invalid(f"{self._base} is not a gateway's front page: {url.path} answered {status}")

    async def revoke(self, token: str) -> None:
        with suppress(Unauthenticated):  # It has stopped working already.
            account = await self.call("GET", "account", _Account, token)
            await self.call("DELETE", f"tokens/{account.token}", dict[str, Any], token)


@asynccontextmanager
async def _connected(base: str) -> AsyncIterator[_Gateway]:
    connector, timeout = aiohttp.TCPConnector(ssl=trusting(())), aiohttp.ClientTimeout(total=30)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        yield _Gateway(session, base)


def _has_browser() -> bool:
    """Without a display, Python would start a text browser over the code."""
    named = any(os.environ.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))
    return named or (sys.platform != "linux" and "SSH_CONNECTION" not in os.environ)


@click.command(epilog="Example: wheelgate login https://packages.corp.example")
@click.argument("url")
@click.option("--no-browser", is_flag=True, help="Only print the page and the code.")
def login(url: str, no_browser: bool) -> None:
    """Sign in to a gateway, and keep a token where pip, uv and twine find it."""
    base = base_of(url)
    saved = SavedLogin(base)
    saved.require_room()
    asyncio.run(_login(base, saved, _has_browser() and not no_browser))


async def _login(base: str, saved: SavedLogin, opens_browser: bool) -> None:
    machine = re.sub(r"[^A-Za-z0-9.-]", "-", socket.gethostname())[:40]
    body = {"secret": secrets.token_hex(32), "name": f"login-{machine}-{secrets.token_hex(2)}"}
    code, deadline = code_of(body["secret"]), time.monotonic() + PATIENCE
    async with _connected(base) as gateway:
        collect = partial(gateway.call, "POST", "login", _Collected, body=body)
        made = await collect()
        click.echo(f"Open {base}/-/login and approve the code {code}", err=True)
        if opens_browser:
            page = f"{base}/-/login?code={code}"
            threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()
        while made.token is None:
            if time.monotonic() > deadline:
                raise Unavailable("The code was not approved within 10 minutes")
            await asyncio.sleep(POLL_INTERVAL)
            with suppress(Unavailable):
                made = await collect()
        account, old = await gateway.call("GET", "account", _Account, made.token), saved.token
        repositories = saved.save(made.token, account.uploads)
        until = f" until {printable(made.expires[:10])}" if made.expires else ""
        click.echo(f"Logged in as {printable(account.name)}{until}")
        click.echo(f"pip and uv find the token in {saved.netrc}")
        for name in repositories:
            click.echo(f"twine finds it with: twine upload -r {name}")
        if old:
            await gateway.revoke(old)


@click.command(epilog="Example: wheelgate logout https://packages.corp.example")
@click.argument("url", required=False)
def logout(url: str | None) -> None:
    """Revoke the token that login kept, and remove it from this machine."""
    bases = [base_of(url)] if url else remembered()
    if not bases:
        raise Invalid("This machine is not logged in to any gateway")
    for base in bases:
        asyncio.run(_logout(base, SavedLogin(base)))


async def _logout(base: str, saved: SavedLogin) -> None:
    if (token := saved.token) is None:
        raise Invalid(f"{saved.netrc} has no login for {base}")
    saved.remove()
    try:
        async with _connected(base) as gateway:
            await gateway.revoke(token)
    except WheelgateError as error:
        message = f"The token is off this machine, but not revoked ({error}); see {base}/-/tokens"
        raise Unavailable(message) from error
    click.echo(f"Logged out of {base}")
