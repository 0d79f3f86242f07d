"""The kinds of event."""

from typing import Literal, get_args

EventKind = Literal[
    "upload", "promote", "yank", "unyank", "delete", "undelete", "erase", "hide", "unhide",
    "claim_name", "release_name", "refresh", "purge", "block", "unblock", "waive", "unwaive",
    "token_create", "token_mint", "token_rotate", "token_revoke",
    "user_disable", "user_enable", "user_gone",
    "settings", "settings_apply", "server_key", "bundle_import", "backup_restore",
    "upstream_removal", "exposure", "exposure_dismiss", "follower_behind",
]  # fmt: skip

KINDS: tuple[EventKind, ...] = get_args(EventKind)
FILE_KINDS: tuple[EventKind, ...] = (
    "upload", "promote", "yank", "unyank", "delete", "undelete", "erase", "hide", "unhide",
)  # fmt: skip
READERS_KINDS: tuple[EventKind, ...] = (*FILE_KINDS, "claim_name", "release_name")
"""Those that a project's readers may see. The rest are for admins."""
