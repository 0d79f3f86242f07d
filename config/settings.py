"""Every setting, its type and its default. docs/configuration.md describes each."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from wheelgate.config.graph import IndexGraph
from wheelgate.config.identity import Ldap, Role, Sso
from wheelgate.config.indexes import IndexSettings
from wheelgate.config.public_names import PublicNames
from wheelgate.config.webhooks import Webhook
from wheelgate.core.units import DAY, GIB, MIB, Duration, Size

DERIVED = ("revision", "indexes_file", "own", "uses_default_netrc")
"""The fields that are worked out, and that nobody can write."""


class RateLimits(Struct, frozen=True, kw_only=True):
    """The `rate_limit` table. Each is a rate such as "100/minute", or empty for no limit."""

    listing: str = ""
    files: str = ""
    uploads: str = ""
    failed_auth: str = "60/minute"


class Settings(Struct, frozen=True, kw_only=True, dict=True):
    """The whole of wheelgate.toml."""

    data_dir: Path = Path("wheelgate-data")
    default_index: str | None = None
    index: dict[str, IndexSettings] = field(default_factory=dict)

    role: dict[str, Role] = field(default_factory=dict)
    webhook: dict[str, Webhook] = field(default_factory=dict)
    download_history: Duration = Duration(90 * DAY)
    sso: Sso | None = None
    ldap: Ldap | None = None
    audience: str | None = None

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
    public_names: PublicNames | None = None
    path_prefix: str = ""
    trusted_proxies: tuple[str, ...] = ()
    mirrors: tuple[str, ...] = ()
    idle_timeout: Duration = Duration(75)
    drain_delay: Duration = Duration(0)
    admin_token_file: Path | None = None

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
    secrets_dir: Path | None = None

    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    access_log: bool = False

    revision: int = 0
    """Of the applied settings; 0 for a file's or the built-in ones."""
    indexes_file: Path | None = None
    """The node's own file, if it names indexes."""
    own: "Settings | None" = None
    """Beneath applied settings, those that the node loaded."""

    @cached_property
    def graph(self) -> IndexGraph:
        return IndexGraph(self.index, self.default_index)

    @property
    def workload_audience(self) -> str | None:
        return self.audience or urlsplit(self.public_url or "").hostname
