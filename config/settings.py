"""Every setting, its type and its default. docs/configuration.md describes each."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from config.units import GIB, MIB, Duration, Size

Kind = Literal["cached", "hosted", "overlay", "follower"]
LOCAL_KINDS: tuple[Kind, ...] = ("hosted", "follower")
"""Those whose files are kept here for good, with rows in the journal."""


class Policy(Struct, frozen=True, kw_only=True):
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

    @property
    def advisories_url(self) -> str | None:
        return self.advisories if "://" in (self.advisories or "") else None


class RateLimits(Struct, frozen=True, kw_only=True):
    """Each is a rate such as "100/minute", or empty for no limit."""

    listing: str = ""
    files: str = ""
    uploads: str = ""
    failed_auth: str = "60/minute"


class IndexSettings(Struct, frozen=True, kw_only=True):
    # Exactly one of these four says what the index is.
    upstream: tuple[str, ...] = ()
    hosted: bool = False
    layers: tuple[str, ...] = ()
    follow: str | None = None

    anonymous_read: bool | None = None
    exposed: bool = True
    hostnames: tuple[str, ...] = ()
    policy: Policy = Policy()

    keep_prereleases: Annotated[int, Meta(ge=0)] | None = None
    keep_prereleases_for: Duration = Duration(0)

    reserved: tuple[str, ...] = ()
    merge: tuple[str, ...] = ()

    ttl: Duration = Duration(300)
    not_found_grace: Duration = Duration(600)
    on_removal: Literal["hide", "yank"] = "hide"
    public: bool | None = None
    flat: bool = False
    offline: bool = False
    forbidden_means_missing: bool = False

    projects: tuple[str, ...] = ()
    interval: Duration = Duration(60)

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

    @property
    def kind(self) -> Kind:
        if self.upstream:
            return "cached"
        if self.layers:
            return "overlay"
        return "follower" if self.follow else "hosted"

    @property
    def urls(self) -> tuple[str, ...]:
        """The addresses that this index calls."""
        if self.follow is None:
            return self.upstream
        base = self.follow.rstrip("/")
        return (base if base.endswith(("/simple", "/+simple")) else f"{base}/simple",)


class Settings(Struct, frozen=True, kw_only=True):
    data_dir: Path = Path("wheelgate-data")
    default_index: str | None = None
    index: dict[str, IndexSettings] = field(default_factory=dict)

    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8381
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    offline: bool = False
    read_ahead: bool = True
    rate_limit: RateLimits = RateLimits()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    public_url: str | None = None
    files_url: str | None = None
    path_prefix: str = ""
    trusted_proxies: tuple[str, ...] = ()
    mirrors: tuple[str, ...] = ()
    idle_timeout: Duration = Duration(75)

    max_upload_size: Size = Size(2 * GIB)
    max_cache_size: Size = Size(50 * GIB)
    min_free_disk: Size = Size(256 * MIB)
    memory_cache: Size = Size(128 * MIB)

    database: str | None = None
    database_file: Path | None = None
    blobs: str | None = None
    s3_endpoint: str | None = None
    s3_region: str | None = None
    blob_cache_size: Size = Size(10 * GIB)
    blob_redirects: bool = False
    redis: str | None = None
    redis_file: Path | None = None

    ca_file: Path | None = None

    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    access_log: bool = False

    def tree(self, name: str) -> list[str]:
        """An index and everything layered beneath it, in the order that they are asked."""
        found: dict[str, None] = {}
        waiting = [name]
        while waiting:
            if (current := waiting.pop()) not in found:
                found[current] = None
                waiting += reversed(self.index[current].layers)
        return list(found)

    def layers_of_kind(self, name: str, *kinds: Kind) -> list[str]:
        return [layer for layer in self.tree(name) if self.index[layer].kind in kinds]

    def upload_target(self, name: str) -> str | None:
        """The hosted index that takes an upload sent to `name`."""
        return next(iter(self.layers_of_kind(name, "hosted")), None)
