"""What to paste to point each client at an index."""

import re
import shlex
from typing import NamedTuple
from urllib.parse import urlsplit

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Snippet(NamedTuple):
    """One client's set-up: where it goes, and the text to paste."""

    client: str
    where: str
    text: str


class Address(NamedTuple):
    """An index's URL, and what a client needs to use it."""

    base: str
    index_name: str
    needs_token: bool
    takes_uploads: bool

    @property
    def url(self) -> str:
        return f"{self.base}/{self.index_name}"

    @property
    def untrusted_host(self) -> str:
        """pip ignores an index on plain HTTP, unless it is on loopback or named as trusted."""
        parts = urlsplit(self.base)
        return parts.netloc if parts.scheme == "http" and parts.hostname not in _LOOPBACK else ""

    def for_shell(self, view: str = "") -> str:
        scheme, _, rest = f"{self.url}{view}/simple/".partition("://")
        if not self.needs_token:
            return shlex.quote(f"{scheme}://{rest}")
        return f'"{scheme}://__token__:$TOKEN@' + re.sub(r'([\\"$`])', r"\\\1", rest) + '"'


def install_command(address: Address, requirement: str, view: str = "") -> str:
    host = address.untrusted_host
    trust = f" --trusted-host {shlex.quote(host)}" if host else ""
    return f"pip install {shlex.quote(requirement)} --index-url {address.for_shell(view)}{trust}"


def snippets(address: Address, mirrored: Address | None) -> list[Snippet]:
    """`mirrored` is the index, or else its first layer, that has the serials a mirror needs."""
    installers = (each(address) for each in (_pip, _uv, _poetry, _twine))
    return [*installers, _bandersnatch(address.index_name, mirrored), _views(address)]


def _pip(address: Address) -> Snippet:
    lines = [f"pip config set global.index-url \\\n  {address.for_shell()}"]
    if host := address.untrusted_host:
        lines.append(f"pip config set global.trusted-host {shlex.quote(host)}")
    return Snippet("pip", "Run once.", "\n".join(lines))


def _views(address: Address) -> Snippet:
    where = (
        "Shorter pages for one Python and platform, which pip reads faster, or only the files "
        "uploaded by a date. Put in your own; they combine as at/…/for/…. Locking needs the full "
        "index: a lock made through for/ lacks the files of other platforms."
    )
    lines = [
        "# For one Python, on linux, musl, macos or windows",
        install_command(address, "PROJECT", "/for/3.12-linux"),
        "# As of a date",
        install_command(address, "PROJECT", "/at/2026-10-01"),
    ]
    return Snippet("Views", where, "\n".join(lines))


def _uv(address: Address) -> Snippet:
    name, where = address.index_name, "Add to pyproject.toml."
    lines = ["[[tool.uv.index]]", f'name = "{name}"', f'url = "{address.url}/simple/"']
    if address.takes_uploads:
        lines.append(f'publish-url = "{address.url}/"')
    if address.needs_token:
        variable = "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
        where += f" Set {variable}_USERNAME to __token__ and {variable}_PASSWORD to your token."
    return Snippet("uv", where, "\n".join([*lines, "default = true"]))


def _poetry(address: Address) -> Snippet:
    name, url = address.index_name, shlex.quote(f"{address.url}/simple/")
    lines = [f"poetry source add --priority=primary {name} \\\n  {url}"]
    if address.needs_token:
        lines.append(f'poetry config http-basic.{name} __token__ "$TOKEN"')
    return Snippet("Poetry", "Run in your project.", "\n".join(lines))


def _twine(address: Address) -> Snippet:
    if not address.takes_uploads:
        return Snippet("twine", f"{address.index_name} takes no uploads.", "")
    text = (
        'TWINE_USERNAME=__token__ TWINE_PASSWORD="$TOKEN" twine upload \\\n'
        f"  --repository-url {shlex.quote(f'{address.url}/')} dist/*"
    )
    return Snippet("twine", "Run with a token that has a write grant.", text)


def _bandersnatch(index: str, address: Address | None) -> Snippet:
    unfit = f"{index} cannot be mirrored whole, since its layers count serials separately."
    if address is None:
        return Snippet("bandersnatch", unfit, "")
    base, where = address.base, "Set in bandersnatch.conf."
    if address.index_name != index:
        where = f"{unfit} This mirrors {address.index_name}. {where}"
    if address.needs_token:
        base = base.replace("://", "://__token__:TOKEN@", 1)
        where += " Put your token in place of TOKEN."
    lines = ["[mirror]", "directory = /srv/mirror", f"master = {base}/{address.index_name}"]
    if address.needs_token:  # It sends the master's credentials for pages, but not for files.
        lines.append(f"download-mirror = {base}")
    if base.startswith("http://"):
        lines.append("allow-non-https = true")
    return Snippet("bandersnatch", where, "\n".join(lines))
