"""The JSON bodies of the management API's requests and responses."""

from msgspec import Struct

from wheelgate.auth import tokens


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
    grants: list[str]
    expires: str | None = None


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


class Revoked(Struct):
    """The token that was revoked."""

    revoked: str
