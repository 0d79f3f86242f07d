"""Where `wheelgate login` keeps a token: netrc for pip and uv, and .pypirc for twine.

Both are edited as text, so that everything else in them stays as its owner wrote it.
"""

import configparser
import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from wheelgate.core.errors import ConfigError
from wheelgate.upstream.http.netrc_file import read_netrc

# netrc has no place for a scheme, a port or a path, so the unused `account` holds the URL.
_LINE = r"^machine {host} login __token__ account (\S+) password (wg_\w+)\r?$\n?"
_SERVERS = re.compile(r"^(index-servers[ \t]*[=:])(.*(?:\s*\n[ \t]+\S.*)*)", re.I | re.M)
_DISTUTILS = re.compile(r"^\[distutils\].*\n?", re.M)
_TWINE_S_OWN = ("pypi", "testpypi", "distutils", "server-login")


def _netrc() -> Path:
    return Path(os.environ.get("NETRC") or Path.home() / ".netrc")


def remembered() -> list[str]:
    """The URL of each gateway that this machine is logged in to."""
    return [base for base, _ in re.findall(_LINE.format(host=r"\S+"), _read(_netrc()), re.M)]


class SavedLogin:
    """The entries for one gateway's host."""

    def __init__(self, base: str) -> None:
        self.netrc = _netrc()
        self.pypirc = Path.home() / ".pypirc"
        self._base = base
        self._host = host = urlsplit(base).hostname or ""
        self._line = re.compile(_LINE.format(host=re.escape(host)), re.M)
        self._section = re.compile(
            rf"^\[(.+)\]\s+# Written by wheelgate login for {re.escape(host)}\s+"
            r"repository = \S+\s+username = __token__\s+password = wg_\w+\r?$\n?",
            re.M,
        )

    @property
    def token(self) -> str | None:
        found = self._line.search(_read(self.netrc))
        return found[2] if found and found[1] == self._base else None

    def require_room(self) -> None:
        """Raises unless both files can be edited without losing anything."""
        if self.netrc.exists() and self._host in read_netrc(self.netrc) and not self.token:
            raise ConfigError(f"{self.netrc} has another login for {self._host}; remove it first")
        self._sections(_read(self.pypirc))

    def save(self, token: str, uploads: Iterable[str]) -> list[str]:
        """Returns the names that twine now knows the indexes in `uploads` by."""
        self.remove()
        # First, since a `default` entry or a macro would swallow what follows it.
        line = f"machine {self._host} login __token__ account {self._base} password {token}\n"
        _write(self.netrc, line + _read(self.netrc))
        text, names = _read(self.pypirc), []
        taken = {*self._sections(text), *_TWINE_S_OWN}
        for index in uploads:
            names.append(name := f"{self._host}-{index}" if index in taken else index)
            text += "\n" * (bool(text) and not text.endswith("\n"))
            text += (
                f"[{name}]\n# Written by wheelgate login for {self._host}\n"
                f"repository = {self._base}/{index}/\nusername = __token__\npassword = {token}\n"
            )
        if names:
            _write(self.pypirc, _with_servers(text, names))
        return names

    def remove(self) -> None:
        if self.token:
            _write(self.netrc, self._line.sub("", _read(self.netrc)))
        text = _read(self.pypirc)
        if names := self._section.findall(text):
            listed = re.compile(rf" (?:{'|'.join(map(re.escape, names))})(?!\S)")
            text = self._section.sub("", text)
            _write(
                self.pypirc, _SERVERS.sub(lambda m: m[1] + listed.sub("", m[2], len(names)), text)
            )

    def _sections(self, text: str) -> list[str]:
        parser = configparser.RawConfigParser()
        try:
            parser.read_string(text)
        except configparser.Error as error:
            # Not its message, which quotes a line that may hold a password.
            raise ConfigError(f"{self.pypirc} cannot be read: {type(error).__name__}") from error
        return parser.sections()


def _with_servers(text: str, names: list[str]) -> str:
    if not _SERVERS.search(text):
        if not _DISTUTILS.search(text):
            text = f"[distutils]\n{text}"
        text = _DISTUTILS.sub(lambda m: f"{m[0]}index-servers = pypi testpypi\n", text, 1)
    return _SERVERS.sub(lambda m: f"{m[1]} {' '.join(names)}{m[2]}", text, 1)


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise ConfigError(f"{path} is not UTF-8; save it as UTF-8") from error


def _write(path: Path, text: str) -> None:
    """Whole or not at all, and readable only by its owner. A link to it stays a link."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise ConfigError(f"{path} is not a file, so no token can be kept there")
    try:
        descriptor, draft = tempfile.mkstemp(dir=path.parent)
        with os.fdopen(descriptor, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}") from error
