"""Where each command runs when a URL is given. The client reads this, and imports no command."""

from collections.abc import Sequence
from typing import NamedTuple

REMOTE = {
    *("block", "unblock", "waive", "unwaive", "who", "report", "exposures", "purge", "explain"),
    *("yank", "unyank", "delete", "undelete", "hide", "unhide", "restore", "promote", "refresh"),
    *("release-name", "prune", "gc", "unpin", "misses", "check", "bundle status", "import"),
    *("token create", "token list", "token rotate", "token revoke"),
    *("user list", "user disable", "user enable", "mirror sync", "mirror rollover"),
    *("apply", "settings show", "settings history", "settings rollback"),
}
"""These run on the server. Each gives `caller()` to a service that authorises it."""
SENDS_FILES = {"apply", "import"}
"""For no other does the client give the server a file or a variable that it asks for."""
STORELESS = {
    *("login", "logout", "completion", "key create", "ca create", "mirror verify"),
    *("bundle show", "bundle sign", "bundle verify"),
}
"""These run here, whatever the URL."""
OWN_SETTINGS = {"serve", "config check"}
"""These are about this machine's settings, so WHEELGATE_URL means nothing to them."""
_REASONS = {
    "serve": "it starts a server on this machine",
    "config check": "it checks this machine's settings and files",
    "backup create": "it writes a directory beside the store",
    "backup restore": "it reads a directory into an empty store",
    "bundle export": "it reads a signing key and writes a file beside the store",
    "bundle import": "it reads a bundle and keys beside the store",
    "export": "it writes a directory beside the store",
    "prefetch": "it reads a project's files and variables, and runs uv, beside the store",
}
STORE_OPTIONS = ("--config", "--data-dir")


class CommandLine(NamedTuple):
    """A command's whole name, such as `token list`, and its other arguments."""

    name: str
    rest: list[str]


def split(arguments: Sequence[str]) -> CommandLine:
    """A group with no subcommand comes back under its own name."""
    first, *rest = arguments or [""]
    if any(name.startswith(f"{first} ") for name in (*REMOTE, *STORELESS, *_REASONS)):
        for at, word in enumerate(rest):
            if not word.startswith("-") and (at == 0 or rest[at - 1] not in STORE_OPTIONS):
                return CommandLine(f"{first} {word}", rest[:at] + rest[at + 1 :])
    return CommandLine(first, rest)


def why_not_remote(name: str) -> str:
    reason = "it needs no server" if name in STORELESS else "it needs the store's machine"
    return f"wheelgate {name} cannot be run through a URL: {_REASONS.get(name, reason)}"
