"""The kinds of event."""

from typing import Literal

EventKind = Literal[
    "upload", "promote", "yank", "unyank", "delete", "undelete", "erase", "hide", "unhide",
    "release_name", "refresh", "purge", "block", "unblock", "waive", "unwaive",
    "token_create", "token_rotate", "token_revoke", "user_disable", "user_enable", "user_gone",
    "settings", "upstream_removal", "exposure", "exposure_dismiss", "follower_behind",
]  # fmt: skip
