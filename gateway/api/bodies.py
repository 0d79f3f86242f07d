"""The JSON bodies of the management API's requests and responses."""

from msgspec import Struct

from wheelgate.auth import tokens
from wheelgate.auth.people import PersonView


class ChangeRequest(Struct, forbid_unknown_fields=True):
    """The files to change: with no version and no file, all of the project."""

    version: str | None = None
    file: str | None = None
    reason: str = ""
    permanent: bool = False


class PromoteRequest(Struct, forbid_unknown_fields=True):
    """The release to promote, and the hosted index to copy it to."""

    to: str
    version: str


class RefreshRequest(Struct, forbid_unknown_fields=True):
    """Options for asking the upstream again."""

    reset_serial: bool = False


class TokenRequest(Struct, forbid_unknown_fields=True):
    """A token to make. `expires` is a duration, such as 90d."""

    name: str
    grants: list[str] = []
    expires: str | None = None
    roles: list[str] = []
    shared: bool = False
    """For a person who is an admin: a token that belongs to nobody."""


class Changed(Struct):
    """The files that changed."""

    changed: list[str]


class Released(Struct):
    """The name that was released."""

    released: str


class Refreshed(Struct):
    """The cached indexes that were asked."""

    refreshed: list[str]


class TokenList(Struct):
    """Tokens, without their secrets."""

    tokens: list[tokens.TokenView]


class NewToken(Struct):
    """A new token, with the secret that is shown only once."""

    name: str
    grants: list[str]
    token: str
    id: str
    expires: str | None


class Revoked(Struct):
    """The token that was revoked."""

    revoked: str
    also: list[str]
    """The tokens that had been made with it."""


class UserList(Struct):
    """People who have signed in."""

    users: list[PersonView]


class LoginRequest(Struct, forbid_unknown_fields=True):
    """The secret whose code a person approves, and a name for the token."""

    secret: str
    name: str


class Account(Struct):
    """Whoever sent the request."""

    name: str
    token: str | None
    """The id of the token that they sent."""
    uploads: list[str]
    """The indexes that they may upload some project to."""
