"""Credentials for an upstream. They belong to one origin and go nowhere else."""

import base64
import netrc
import os
from contextlib import suppress
from pathlib import Path

from yarl import URL

from config.errors import ConfigError
from config.settings import IndexSettings
from config.text import read_text


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def basic_from(url: URL) -> str | None:
    return basic(url.user or "", url.password or "") if url.user or url.password else None


def origin(url: URL) -> tuple[str, str, int | None]:
    return url.scheme.lower(), (url.raw_host or "").lower(), url.port


class Credentials:
    """The Authorization header for each origin, read again whenever its file changes."""

    def __init__(self, name: str, settings: IndexSettings) -> None:
        self._name = name
        self._settings = settings
        self._urls = [URL(url) for url in settings.urls]
        default = Path(os.environ.get("NETRC") or os.path.expanduser("~/.netrc"))  # noqa: PTH111
        self._netrc = settings.netrc or (default if os.access(default, os.R_OK) else None)
        self._file = settings.password_file or settings.token_file or self._netrc
        self._version = self._file_version()
        self._headers = self._read()
        self.exist = bool(self._headers or settings.client_cert or settings.netrc)

    def header_for(self, url: URL) -> str | None:
        # An index that started with none is readable by anyone, so it must not gain any.
        if self.exist and self._file and (version := self._file_version()) != self._version:
            # It may be half replaced, and the old ones may still work.
            with suppress(ConfigError):
                self._headers, self._version = self._read(), version
        return self._headers.get(origin(url))

    def _file_version(self) -> tuple[int, int, int] | None:
        try:
            status = self._file.stat() if self._file else None
        except OSError:
            return None
        return status and (status.st_ino, status.st_mtime_ns, status.st_size)

    def _read(self) -> dict[tuple[str, str, int | None], str]:
        password, token = self._secret("password"), self._secret("token")
        headers = {}
        for url in self._urls:
            if token is not None:
                header: str | None = f"Bearer {token}"
            elif password is not None or self._settings.username:
                user = self._settings.username or url.user or "__token__"
                header = basic(user, password or url.password or "")
            else:
                header = basic_from(url) or self._from_netrc(url)
            if header:
                headers[origin(url)] = header
        return headers

    def _secret(self, key: str) -> str | None:
        value: str | None = getattr(self._settings, key)
        if file := getattr(self._settings, f"{key}_file"):
            value = read_text(file).strip("\n")
        elif variable := getattr(self._settings, f"{key}_env"):
            value = os.environ.get(variable)
            if value is None:
                raise ConfigError(
                    f"index.{self._name}.{key}_env names {variable}, which is not set"
                )
        if value is not None and (not value or not value.isprintable()):
            raise ConfigError(f"The {key} for index.{self._name} must be one line of text")
        return value

    def _from_netrc(self, url: URL) -> str | None:
        if self._netrc is None:
            return None
        try:
            # `hosts`, not authenticators(): a `default` entry would go to every upstream.
            entry = netrc.netrc(self._netrc).hosts.get(url.host or "")
        except (OSError, netrc.NetrcParseError, UnicodeError) as error:
            # The parser's own message can quote a password.
            reason = error.strerror if isinstance(error, OSError) else "it is not a netrc file"
            raise ConfigError(f"Cannot read {self._netrc}: {reason}") from None
        return basic(entry[0], entry[2] or "") if entry else None
