"""The settings of roles, and of the providers that people sign in through."""

from pathlib import Path

from msgspec import Struct, field

from wheelgate.core.units import DAY, Duration


class Role(Struct, frozen=True, kw_only=True):
    """Grants that people take by their groups, jobs by their claims, and tokens by name."""

    grants: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    issuer: str | None = None
    claims: dict[str, str] = field(default_factory=dict)
    max_token_age: Duration | None = None


class Sso(Struct, frozen=True, kw_only=True):
    """An OpenID Connect provider."""

    issuer: str
    client_id: str
    client_secret: str | None = None
    client_secret_file: Path | None = None
    client_secret_env: str | None = None
    groups_claim: str = "groups"
    name_claim: str = "preferred_username"
    scopes: tuple[str, ...] = ()
    outage_grace: Duration = Duration(3 * DAY)


class Ldap(Struct, frozen=True, kw_only=True):
    """An LDAP or Active Directory server."""

    url: str
    user_base: str
    bind_dn: str | None = None
    bind_password: str | None = None
    bind_password_file: Path | None = None
    bind_password_env: str | None = None
    user_filter: str = "(|(uid={name})(sAMAccountName={name}))"
    group_base: str | None = None
    outage_grace: Duration = Duration(3 * DAY)
