"""Signing people in against LDAP or Active Directory, and checking them again later."""

import asyncio
import ssl
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import ldap3
from ldap3.core.exceptions import LDAPException, LDAPSASLPrepError
from ldap3.core.results import RESULT_INVALID_CREDENTIALS, RESULT_SUCCESS
from ldap3.utils.conv import escape_bytes, escape_filter_chars
from ldap3.utils.dn import to_dn

from wheelgate.auth.people import Identity
from wheelgate.config.identity import Ldap
from wheelgate.config.identity_validation import is_loopback
from wheelgate.config.secrets import read_secret
from wheelgate.core.errors import Unauthenticated, UpstreamError
from wheelgate.store.tables.people import Person

T = TypeVar("T")
TIMEOUT = 10
_IDS = ("objectGUID", "entryUUID", "ipaUniqueID", "nsUniqueId")
_NAMES = ("sAMAccountName", "uid")
_STATE = ("userAccountControl", "accountExpires", "nsAccountLock", "pwdAccountLockedTime")
_NESTED = ":1.2.840.113556.1.4.1941:"
"""Active Directory's matching rule for membership through other groups."""
_WINDOWS_EPOCH = -11_644_473_600

_threads = ThreadPoolExecutor(4, "ldap")


class _Entry(NamedTuple):
    dn: str
    attributes: dict[str, list[bytes]]

    def texts(self, name: str) -> list[str]:
        return [value.decode(errors="replace") for value in self.attributes.get(name.lower(), ())]

    @property
    def is_disabled(self) -> bool:
        ends = [int(value) for value in self.texts("accountExpires")]
        return (
            any(int(flags) & 2 for flags in self.texts("userAccountControl"))
            or any(end and _WINDOWS_EPOCH + end / 10**7 < time.time() for end in ends)
            or "true" in map(str.lower, self.texts("nsAccountLock"))
            # Any other time is a lock-out, which a stranger can cause by guessing.
            or "000001010000Z" in self.texts("pwdAccountLockedTime")
        )


class _Tls(ldap3.Tls):  # type: ignore[misc]
    """Python's own checks of the certificate and its name. ldap3 makes none by default."""

    def __init__(self, context: ssl.SSLContext) -> None:
        super().__init__(validate=ssl.CERT_REQUIRED)
        self._context = context

    def wrap_socket(self, connection: Any, do_handshake: bool = False) -> None:
        host = connection.server.host
        connection.socket = self._context.wrap_socket(connection.socket, server_hostname=host)


class Directory:
    """The server in `[ldap]`. Off loopback, nothing is sent to it without TLS."""

    def __init__(self, settings: Ldap, tls: ssl.SSLContext) -> None:
        self._settings = settings
        self._tls = _Tls(tls)
        url = urlsplit(settings.url)
        self._starts_tls = url.scheme == "ldap" and not is_loopback(url.hostname)
        read_secret(settings, "bind_password", "ldap")  # So that a missing file stops the start.

    async def sign_in(self, name: str, password: str) -> Identity:
        """Raises Unauthenticated, in the same words whichever of the two is wrong."""

        def find(connection: Any) -> Identity | None:
            entry = self._person(connection, self._user_filter(escape_filter_chars(name)))
            if entry is None:
                return None
            with suppress(LDAPSASLPrepError), self._connected(entry.dn, password) as own:
                if own.bind():
                    return self._identity(connection, entry, name)
                if own.result["result"] != RESULT_INVALID_CREDENTIALS:
                    raise _failure(own)
            return None

        # A bind with no password is an anonymous one, which succeeds.
        identity = await self._ask(find) if name and password and len(name) <= 256 else None
        if identity is None:
            raise Unauthenticated("The user name or the password is wrong")
        return identity

    async def check(self, person: Person) -> Identity | None:
        """None if they are gone, disabled, or outside `user_filter`."""
        attribute, _, value = person.subject.partition(" ")
        wanted = f"(&({attribute}={escape_bytes(bytes.fromhex(value))}){self._user_filter('*')})"

        def find(connection: Any) -> Identity | None:
            entry = self._person(connection, wanted)
            return self._identity(connection, entry, person.name) if entry else None

        return await self._ask(find)

    async def _ask(self, work: Callable[[Any], T]) -> T:
        def run() -> T:
            password = read_secret(self._settings, "bind_password", "ldap")
            try:
                with self._connected(self._settings.bind_dn, password) as connection:
                    if not connection.bind():
                        raise _failure(connection, "ldap.bind_dn")
                    return work(connection)
            except (LDAPException, OSError) as error:
                raise UpstreamError(f"Cannot ask the directory: {error}") from error

        return await asyncio.get_running_loop().run_in_executor(_threads, run)

    @contextmanager
    def _connected(self, dn: str | None, password: str | None) -> Iterator[Any]:
        server = ldap3.Server(
            self._settings.url, get_info=ldap3.NONE, tls=self._tls, connect_timeout=TIMEOUT
        )
        # As bytes, a password goes as it was typed. A referral would take it to another server.
        secret = password and password.encode(errors="replace")
        connection = ldap3.Connection(
            server, dn, secret, auto_referrals=False, receive_timeout=TIMEOUT, read_only=True
        )
        try:
            connection.open()
            if self._starts_tls and not connection.start_tls():
                raise _failure(connection, "StartTLS")
            yield connection
        finally:
            with suppress(LDAPException, OSError):
                connection.unbind()

    def _user_filter(self, name: str) -> str:
        return self._settings.user_filter.replace("{name}", name)

    def _person(self, connection: Any, wanted: str) -> _Entry | None:
        attributes = [*_IDS, *_NAMES, *_STATE, "memberOf"]
        found = _search(connection, self._settings.user_base, wanted, attributes)
        return found[0] if len(found) == 1 and not found[0].is_disabled else None

    def _identity(self, connection: Any, entry: _Entry, typed: str) -> Identity:
        attribute = next((each for each in _IDS if entry.texts(each)), None)
        if attribute is None:
            raise UpstreamError(f"The directory shows none of {', '.join(_IDS)} for {entry.dn}")
        groups = entry.texts("memberOf")
        if base := self._settings.group_base:
            dn, rule = escape_filter_chars(entry.dn), _NESTED * (attribute == "objectGUID")
            uids = "".join(f"(memberUid={escape_filter_chars(u)})" for u in entry.texts("uid"))
            wanted = f"(|(member{rule}={dn})(uniqueMember={dn}){uids})"
            groups = [group.dn for group in _search(connection, base, wanted, ["cn"])]
        return Identity(
            "ldap",
            f"{attribute} {entry.attributes[attribute.lower()][0].hex()}",
            next((name for each in _NAMES for name in entry.texts(each)), typed),
            [*groups, *(to_dn(group)[0].partition("=")[2] for group in groups)],
        )


def _search(connection: Any, base: str, wanted: str, attributes: list[str]) -> list[_Entry]:
    connection.search(base, wanted, attributes=attributes, time_limit=TIMEOUT)
    if connection.result["result"] != RESULT_SUCCESS:
        raise _failure(connection, f"a search under {base}")
    return [
        _Entry(each["dn"], {k.lower(): v for k, v in each["raw_attributes"].items() if v})
        for each in connection.response
        if each["type"] == "searchResEntry"
    ]


def _failure(connection: Any, what: str = "a sign-in") -> UpstreamError:
    return UpstreamError(f"The directory refused {what}: {connection.result['description']}")
