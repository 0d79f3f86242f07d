"""Rules for roles and identity providers."""

import ipaddress
import re
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from msgspec import Struct

from wheelgate.config.graph import IndexGraph
from wheelgate.config.identity import Role
from wheelgate.config.secrets import sources_of
from wheelgate.config.settings import Settings
from wheelgate.core.errors import ConfigError, Invalid
from wheelgate.core.grants import Grant

_ROLE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_SAME_FOR_EVERYONE = {"iss", "aud", "exp", "iat", "nbf", "jti"}


def parse_grant(graph: IndexGraph, text: str) -> Grant:
    """Raises Invalid, also for a grant that names no index."""
    grant = Grant.parse(text)
    if not any(fnmatchcase(index, grant.index_glob) for index in graph):
        raise Invalid(f"The grant {grant} names no index; there are {', '.join(graph)}")
    return grant


def check_identity(settings: Settings) -> None:
    for name, role in settings.role.items():
        _check_role(settings, name, role)
    if settings.audience and not any(role.issuer for role in settings.role.values()):
        raise ConfigError("audience has no effect, as no role has an issuer")
    if (settings.sso or settings.ldap) and not any(role.groups for role in settings.role.values()):
        raise ConfigError("people can sign in, but no role has groups, so they could do nothing")
    if settings.sso:
        _check_secure("sso.issuer", settings.sso.issuer)
        check_one_secret("sso", settings.sso, "client_secret")
    if ldap := settings.ldap:
        if urlsplit(ldap.url).scheme not in ("ldap", "ldaps") or not urlsplit(ldap.url).hostname:
            raise ConfigError("ldap.url must be an ldaps:// or ldap:// URL")
        if "{name}" not in ldap.user_filter:
            raise ConfigError("ldap.user_filter must have {name} in it")
        check_one_secret("ldap", ldap, "bind_password")
        if bool(ldap.bind_dn) != bool(sources_of(ldap, "bind_password")):
            raise ConfigError("ldap.bind_dn and bind_password go together")


def check_one_secret(where: str, table: Struct, key: str) -> None:
    if len(given := sources_of(table, key)) > 1:
        raise ConfigError(f"{where} has both {given[0]} and {given[1]}; keep one")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def is_secure(url: str) -> bool:
    """Whether nobody on the network can read or change what is sent there."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    if parts.scheme == "http":
        return is_loopback(parts.hostname)
    return parts.scheme == "https" and bool(parts.hostname)


def _check_secure(key: str, url: str) -> None:
    if not is_secure(url):
        raise ConfigError(f"{key} must be an https:// URL, or http:// on loopback")


def _check_role(settings: Settings, name: str, role: Role) -> None:
    where = f"role.{name}"
    if not _ROLE_NAME.fullmatch(name):
        raise ConfigError(f"the role name {name!r} may hold only letters, digits, '.', '_', '-'")
    if not role.grants:
        raise ConfigError(f"{where} has no grants")
    try:
        for text in role.grants:
            parse_grant(settings.graph, text)
    except Invalid as error:
        raise ConfigError(f"{where}.grants: {error}") from error
    if role.groups and not (settings.sso or settings.ldap):
        raise ConfigError(f"{where}.groups has no effect without [sso] or [ldap]")
    if role.max_token_age is not None and not role.max_token_age:
        raise ConfigError(f"{where}.max_token_age must be more than zero")
    if role.claims and not role.issuer:
        raise ConfigError(f"{where}.claims has no effect without issuer")
    if role.issuer:
        _check_secure(f"{where}.issuer", role.issuer)
        # A public CI service signs tokens for all of its users.
        narrowing = (key for key, glob in role.claims.items() if glob.strip("*?"))
        if not set(narrowing) - _SAME_FOR_EVERYONE:
            raise ConfigError(
                f"{where}.claims needs a claim that says whose job it is, such as repository"
            )
        if not settings.workload_audience:
            raise ConfigError(f"{where} has an issuer, so set audience or public_url")
