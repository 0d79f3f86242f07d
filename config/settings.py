"""Every setting, its type and its default. docs/configuration.md describes each."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from config.units import GIB, MIB, Duration, Size

Kind = Literal["cached", "hosted", "overlay", "follower"]


class IndexSettings(Struct, frozen=True, kw_only=True):
    # Exactly one of these four says what the index is.
    upstream: tuple[str, ...] = ()
    hosted: bool = False
    layers: tuple[str, ...] = ()
    follow: str | None = None

    anonymous_read: bool | None = None
    exposed: bool = True
    hostnames: tuple[str, ...] = ()

    reserved: tuple[str, ...] = ()
    merge: tuple[str, ...] = ()

    ttl: Duration = Duration(300)
    not_found_grace: Duration = Duration(600)
    on_removal: Literal["hide", "yank"] = "hide"
    public: bool | None = None
    offline: bool = False
    forbidden_means_missing: bool = False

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
        return (self.follow,) if self.follow else self.upstream


class Settings(Struct, frozen=True, kw_only=True):
    data_dir: Path = Path("wheelgate-data")
    default_index: str | None = None
    index: dict[str, IndexSettings] = field(default_factory=dict)

    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8381
    offline: bool = False
    idle_timeout: Duration = Duration(75)

    max_upload_size: Size = Size(2 * GIB)
    max_cache_size: Size = Size(50 * GIB)
    min_free_disk: Size = Size(256 * MIB)
    memory_cache: Size = Size(128 * MIB)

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
