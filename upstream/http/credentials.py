"""Credentials for an upstream. They belong to one origin and go nowhere else."""

import base64
import os
from contextlib import suppress
from pathlib import Path

from yarl import URL

from wheelgate.config.indexes import RemoteSettings
from wheelgate.config.secrets import read_secret
from wheelgate.core.errors import ConfigError
from wheelgate.upstream.http.netrc_file import read_netrc


def basic(user: str, password: str) -> str:
    pair = f"{user}:{password}".encode(errors="surrogateescape")
    return "Basic " + base64.b64encode(pair).decode()


def basic_from(url: URL) -> str | None:
    return basic(url.user or "", url.password or "") if url.user or url.password else None


def origin(url: URL) -> tuple[str, str, int | None]:
    return url.scheme.lower(), (url.raw_host or "").lower(), url.port


def origins_of(url: URL) -> list[tuple[str, str, int | None]]:
    """Its origin, and the one that a redirect from http to https leads to."""
    scheme, host, port = origin(url)
    return [
        (scheme, host, port),
        *([("https", host, 443)] if (scheme, port) == ("http", 80) else []),
    ]


def _version_of(file: Path | None) -> tuple[int, int, int] | None:
    try:
        status = file.stat() if file else None
    except OSError:
        return None
    return status and (status.st_ino, status.st_mtime_ns, status.st_size)


def netrc_of(settings: RemoteSettings) -> Path | None:
    default = Path(os.environ.get("NETRC") or os.path.expanduser("~/.netrc"))  # noqa: PTH111
    is_usable = settings.uses_default_netrc and os.access(default, os.R_OK)
    return settings.netrc or (default if is_usable else None)


class Credentials:
    """The Authorization header for each origin, read again whenever its file changes."""

    def __init__(self, name: str, settings: RemoteSettings) -> None:
        self._name = name
        self._settings = settings
        self._urls = [URL(url) for url in settings.urls]
        self._netrc = netrc_of(settings)
        self._file = settings.password_file or settings.token_file or self._netrc
        self._version = _version_of(self._file)
        self._logins: dict[str, tuple[str, str]] = {}
        self._logins_version: tuple[int, int, int] | None = None
        self._headers = self._read()
        self.exist = bool(self._headers or settings.client_cert or settings.netrc)

    def header_for(self, url: URL) -> str | None:
        # An index that started with none is readable by anyone, so it must not gain any.
        if self.exist and self._file and (version := _version_of(self._file)) != self._version:
            # It may be half replaced, and the old ones may still work.
            with suppress(ConfigError):
                self._headers, self._version = self._read(), version
        return self._headers.get(origin(url))

    def header_for_other_host(self, url: URL) -> str | None:
        """From that host's own netrc entry, and never over http if the upstream is https."""
        if url.scheme == "https" or any(own.scheme == "http" for own in self._urls):
            with suppress(ConfigError):
                return self._from_netrc(url)
        return None

    def _read(self) -> dict[tuple[str, str, int | None], str]:
        where = f"index.{self._name}"
        password = read_secret(self._settings, "password", where)
        token = read_secret(self._settings, "token", where, trim=True)
        headers: dict[tuple[str, str, int | None], str] = {}
        for url in self._urls:
            if token is not None:
                header: str | None = f"Bearer {token}"
            elif password is not None or self._settings.username:
                user = self._settings.username or url.user or "__token__"
                header = basic(user, password or url.password or "")
            else:
                header = basic_from(url) or self._from_netrc(url)
            if header:
                headers |= dict.fromkeys(origins_of(url), header)
        return headers

    def _from_netrc(self, url: URL) -> str | None:
        if self._netrc is None:
            return None
        if (version := _version_of(self._netrc)) is None or version != self._logins_version:
            self._logins, self._logins_version = read_netrc(self._netrc), version
        login = self._logins.get((url.host or "").lower())
        return basic(*login) if login else None
