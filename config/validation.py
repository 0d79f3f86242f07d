"""Validation of the rules that span several settings."""

import ipaddress
import re
from collections.abc import Collection
from datetime import datetime
from itertools import filterfalse, pairwise
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import structs

from wheelgate.config.extras import require_extra
from wheelgate.config.identity_validation import check_identity
from wheelgate.config.indexes import (
    FollowerSettings,
    IndexSettings,
    OverlaySettings,
    Policy,
    RemoteSettings,
)
from wheelgate.config.locations import check_locations
from wheelgate.config.rules import parse_rule
from wheelgate.config.settings import Settings
from wheelgate.config.webhooks import check_webhooks
from wheelgate.core.errors import ConfigError
from wheelgate.core.names import VALID_NAME

MAX_OVERLAY_DEPTH = 16
_INDEX_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_NAME_GLOB = re.compile(r"[A-Za-z0-9._*?-]+")
_RATE = re.compile(r"[1-9][0-9]{0,9} ?/ ?([1-9][0-9]{0,5} ?)?(second|minute|hour|day)s?", re.I)


def validate(settings: Settings) -> None:
    for name, index in settings.index.items():
        _check_index(name, index)
        _check_policy(f"index.{name}.policy", index.policy)
    for key, rate in structs.asdict(settings.rate_limit).items():
        if rate and not _RATE.fullmatch(rate):
            raise ConfigError(f'rate_limit.{key}: {rate!r} is not a rate such as "100/minute"')
    depths: dict[str, int] = {}
    for name in settings.index:
        _depth(settings, (name,), depths)
    if settings.default_index is not None and settings.default_index not in settings.index:
        raise ConfigError(f"default_index names '{settings.default_index}', which is not an index")
    if settings.default_index and not settings.index[settings.default_index].exposed:
        raise ConfigError(f"default_index names '{settings.default_index}', which is not exposed")
    _check_addresses(settings)
    _check_effects(settings)
    check_identity(settings)
    check_webhooks(settings.webhook)
    check_locations(settings)


def check_layer_order(settings: Settings, public: Collection[str]) -> None:
    """Refuse a public layer that stands before a private one.

    `public` are the cached indexes that anyone can publish to, which may depend on netrc.
    """
    for name in settings.index:
        layers = settings.graph.layers_of_kind(name, "cached", "hosted", "follower")
        for earlier, later in pairwise(layers):
            if earlier in public and later not in public:
                raise ConfigError(
                    f"index.{name}.layers asks the public {earlier} before {later}, so a public "
                    f"package could take one of its names; put {later} first, or if {earlier} is "
                    "your own index, give it public = false"
                )


def _check_effects(settings: Settings) -> None:
    """Refuses settings that could do nothing, since whoever wrote them counts on them."""
    if not (settings.blobs or "").startswith("s3://"):
        defaults = Settings()
        for key in ("blob_redirects", "blob_cache_size", "s3_endpoint", "s3_region"):
            if getattr(settings, key) != getattr(defaults, key):
                raise ConfigError(f"{key} needs blobs in S3")
    graph = settings.graph
    for name, overlay in graph.of_type(OverlaySettings).items():
        has_cache = any(graph.layers_of_kind(each, "cached") for each in graph.containing(name))
        if overlay.reserved and not has_cache:
            raise ConfigError(f"index.{name}.reserved has no effect, as it covers no cached layer")
        if overlay.merge and len(set(overlay.layers)) < 2:
            raise ConfigError(
                f"index.{name}.merge has no effect with one layer; set it on the overlay that has "
                "several"
            )


def _check_addresses(settings: Settings) -> None:
    for key, urls in (
        ("public_url", [settings.public_url]),
        ("files_url", [settings.files_url]),
        ("mirrors", list(settings.mirrors)),
    ):
        for url in filter(None, urls):
            check_url(key, url)
    if not re.fullmatch(r"(/[\w.~-]+)*/?", settings.path_prefix, re.ASCII):
        raise ConfigError('path_prefix must be a path such as "/python"')
    for proxy in settings.trusted_proxies:
        try:
            ipaddress.ip_network(proxy, strict=False)
        except ValueError as error:
            raise ConfigError(f"trusted_proxies: {proxy!r} is not an address or network") from error
    for key, schemes in (
        ("database", ("postgresql://", "postgres://")),
        ("redis", ("redis://", "rediss://")),
    ):
        if (url := getattr(settings, key)) and not url.startswith(schemes):
            raise ConfigError(f"{key} must be a URL that starts with {schemes[0]}")
    is_s3 = (settings.blobs or "").startswith("s3://")
    if "://" in (settings.blobs or "") and not is_s3:
        raise ConfigError("blobs must be a directory or a URL that starts with s3://")
    if settings.tls_key and not settings.tls_cert:
        raise ConfigError("tls_key needs tls_cert")


def check_url(key: str, url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        # The URL is not quoted, as it may hold a password.
        raise ConfigError(f"{key} must be an http:// or https:// URL")


def _check_index(name: str, index: IndexSettings) -> None:
    if not _INDEX_NAME.fullmatch(name):
        raise ConfigError(f"the index name {name!r} may hold only letters, digits, '.', '_', '-'")
    if isinstance(index, OverlaySettings):
        for key, globs in (("reserved", index.reserved), ("merge", index.merge)):
            for glob in filterfalse(_NAME_GLOB.fullmatch, globs):
                raise ConfigError(f"index.{name}.{key}: {glob!r} is not a project name or glob")
    if isinstance(index, FollowerSettings):
        _check_follower(f"index.{name}", index)
    if isinstance(index, RemoteSettings):
        _check_remote(f"index.{name}", index)


def _check_follower(where: str, index: FollowerSettings) -> None:
    try:
        rules = list(map(parse_rule, index.projects))
    except ValueError as error:
        raise ConfigError(f"{where}.projects: {error}") from error
    for rule in rules:
        if not VALID_NAME.fullmatch(re.sub(r"[*?]", "a", rule.glob)):
            raise ConfigError(f"{where}.projects: {rule.text!r} is not a project name")
        if "[" in rule.text and not index.dependencies:
            raise ConfigError(
                f"{where}.projects: the extras of {rule.text!r} have no effect without "
                "dependencies = true"
            )
    if index.dependencies and (not rules or any(not rule.glob.strip("*") for rule in rules)):
        raise ConfigError(f'{where}.dependencies needs `projects` to start from, other than "*"')
    if not index.interval:
        raise ConfigError(f"{where}.interval must be more than zero")


def _check_remote(where: str, index: RemoteSettings) -> None:
    for url in index.urls:
        check_url(f"{where}.{'follow' if index.kind == 'follower' else 'upstream'}", url)
    if not index.timeout:
        raise ConfigError(f"{where}.timeout must be more than zero")
    keys = (kind + source for kind in ("password", "token") for source in ("", "_file", "_env"))
    secrets = [key for key in keys if getattr(index, key) is not None]
    if len(secrets) > 1:
        raise ConfigError(f"{where} has both {secrets[0]} and {secrets[1]}; keep one")
    if index.client_key and not index.client_cert:
        raise ConfigError(f"{where}.client_key has no effect without client_cert")
    if secrets and index.netrc:
        raise ConfigError(f"{where}.netrc has no effect beside {secrets[0]}")
    if secrets and secrets[0].startswith("token") and index.username:
        raise ConfigError(f"{where}.username has no effect beside {secrets[0]}")


def _check_policy(where: str, policy: Policy) -> None:
    for key in ("allow", "deny", "min_age_exempt", "provenance_exempt"):
        try:
            for rule in getattr(policy, key) or ():
                parse_rule(rule)
        except ValueError as error:
            raise ConfigError(f"{where}.{key}: {error}") from error
    try:
        datetime.fromisoformat(policy.as_of or "2000-01-01")
    except ValueError as error:
        raise ConfigError(f"{where}.as_of must be a date or a time, such as 2026-06-30") from error
    if policy.advisories_url:
        check_url(f"{where}.advisories", policy.advisories_url)
    elif policy.advisories and not Path(policy.advisories).exists():
        raise ConfigError(f"{where}.advisories names {policy.advisories}, which does not exist")
    elif not policy.advisories and (policy.severity != "malware" or policy.ignore_advisories):
        raise ConfigError(f"{where} has severity or ignore_advisories, but no advisories")
    if policy.advisories_refresh != Policy().advisories_refresh and not policy.advisories:
        raise ConfigError(f"{where}.advisories_refresh has no effect without advisories")
    if policy.min_age_exempt and not policy.min_age:
        raise ConfigError(
            f"{where}.min_age_exempt has no effect: it lifts only the min_age beside it"
        )
    if policy.wheel_tags and policy.file_types and "wheel" not in policy.file_types:
        raise ConfigError(f"{where}.wheel_tags has no effect, as file_types leaves out wheels")
    if not policy.advisories_refresh:
        raise ConfigError(f"{where}.advisories_refresh must be more than zero")
    if policy.provenance != "any":
        require_extra("pypi_attestations", "attestations")
    elif policy.provenance_exempt:
        raise ConfigError(f'{where}.provenance_exempt needs provenance = "no-downgrade"')
    for entry in filterfalse(_is_license, policy.deny_licenses):
        raise ConfigError(
            f"{where}.deny_licenses: {entry!r} is not one SPDX identifier, a glob such as "
            '"AGPL-*", or a classifier that starts with "License ::"'
        )


def _is_license(entry: str) -> bool:
    from packaging import licenses  # Late: it loads the whole SPDX list.

    if re.match(r"license\s*::", entry, re.IGNORECASE):
        return True
    if not re.fullmatch(r"[A-Za-z0-9.+*?-]+", entry):
        return False
    try:
        return "*" in entry or "?" in entry or bool(licenses.canonicalize_license_expression(entry))
    except licenses.InvalidLicenseExpression:
        return False


def _depth(settings: Settings, path: tuple[str, ...], known: dict[str, int]) -> int:
    """How many overlays deep the last index of `path` goes. Refuses cycles and unknown layers."""
    name = path[-1]
    if name not in known and len(path) <= MAX_OVERLAY_DEPTH + 1:
        layers = settings.graph.layers(name)
        for layer in layers:
            if layer not in settings.index:
                raise ConfigError(f"index.{name}.layers names '{layer}', which is not an index")
            if layer in path:
                raise ConfigError(f"overlays form a cycle: {' -> '.join((*path, layer))}")
        known[name] = max((1 + _depth(settings, (*path, x), known) for x in layers), default=0)
    if name not in known or known[name] > MAX_OVERLAY_DEPTH:
        raise ConfigError(f"index.{path[0]} nests overlays more than {MAX_OVERLAY_DEPTH} deep")
    return known[name]
