"""The settings of an index, with a struct for each kind."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from wheelgate.core.units import Duration, Size

Kind = Literal["cached", "hosted", "overlay", "follower"]

LOCAL_KINDS: tuple[Kind, ...] = ("hosted", "follower")
"""Those whose files are kept here for good, with rows in the journal."""


class Policy(Struct, frozen=True, kw_only=True):
    """The rules that leave projects and files out of an index."""

    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    file_types: tuple[Literal["wheel", "sdist", "egg", "other"], ...] = ()
    wheel_tags: tuple[str, ...] = ()
    max_file_size: Size | None = None
    min_age: Duration = Duration(0)
    min_age_exempt: tuple[str, ...] = ()
    as_of: str | None = None
    advisories: str | None = None
    advisories_refresh: Duration = Duration(3600)
    severity: Literal["any", "low", "medium", "high", "critical", "malware"] = "malware"
    ignore_advisories: tuple[str, ...] = ()
    deny_licenses: tuple[str, ...] = ()
    provenance: Literal["any", "no-downgrade"] = "any"
    provenance_exempt: tuple[str, ...] = ()

    @property
    def advisories_url(self) -> str | None:
        return self.advisories if "://" in (self.advisories or "") else None


class _Index(Struct, frozen=True, kw_only=True):
    kind: ClassVar[Kind]
    anonymous_read: bool | None = None
    exposed: bool = True
    hostnames: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    policy: Policy = Policy()


class HostedSettings(_Index, frozen=True, kw_only=True, tag="hosted"):
    """An index that takes uploads."""

    kind = "hosted"
    hosted: bool = True
    keep_prereleases: Annotated[int, Meta(ge=0)] | None = None
    keep_prereleases_for: Duration = Duration(0)
    quota: Size | None = None


class OverlaySettings(_Index, frozen=True, kw_only=True, tag="overlay"):
    """An index that is made of others."""

    kind = "overlay"
    layers: tuple[str, ...]
    reserved: tuple[str, ...] = ()
    merge: tuple[str, ...] = ()


class _Remote(_Index, frozen=True, kw_only=True):
    not_found_grace: Duration = Duration(600)
    forbidden_means_missing: bool = False
    offline: bool = False
    timeout: Duration = Duration(10)
    username: str | None = None
    password: str | None = None
    password_file: Path | None = None
    password_env: str | None = None
    token: str | None = None
    token_file: Path | None = None
    token_env: str | None = None
    netrc: Path | None = None
    ca_file: Path | None = None
    client_cert: Path | None = None
    client_key: Path | None = None
    trusted_hosts: tuple[str, ...] = ()
    uses_default_netrc: bool = True
    """False in applied settings, which may not borrow the server's credentials."""


class CachedSettings(_Remote, frozen=True, kw_only=True, tag="cached"):
    """An index that caches an upstream."""

    kind = "cached"
    upstream: tuple[str, ...]
    ttl: Duration = Duration(300)
    on_removal: Literal["hide", "yank"] = "hide"
    public: bool | None = None
    flat: bool = False

    @property
    def urls(self) -> tuple[str, ...]:
        """The addresses that this index calls."""
        return self.upstream


class FollowerSettings(_Remote, frozen=True, kw_only=True, tag="follower"):
    """An index that is a read-only copy of another."""

    kind = "follower"
    follow: str
    projects: tuple[str, ...] = ()
    keep_latest: Annotated[int, Meta(ge=1)] | None = None
    dependencies: bool = False
    targets: tuple[str, ...] = ()
    interval: Duration = Duration(60)

    @property
    def urls(self) -> tuple[str, ...]:
        """The addresses that this index calls."""
        base = self.follow.rstrip("/")
        return (base if base.endswith(("/simple", "/+simple")) else f"{base}/simple",)


RemoteSettings = CachedSettings | FollowerSettings
IndexSettings = CachedSettings | HostedSettings | OverlaySettings | FollowerSettings
BY_KEY: dict[str, type[IndexSettings]] = {
    "upstream": CachedSettings,
    "hosted": HostedSettings,
    "layers": OverlaySettings,
    "follow": FollowerSettings,
}
"""The key that makes an index one of each kind."""
