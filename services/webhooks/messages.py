"""The body and the headers that a webhook's receiver gets."""

import base64
import hmac
import html
import time
from typing import Any

import msgspec

from wheelgate.services.events import Event, view
from wheelgate.store.tables.events import StoredEvent

NAMED = 20
"""How many people or files a Slack message names."""
MAX_BLOCK = 3000
"""Slack refuses a block with more characters."""


def json_body(row: StoredEvent) -> bytes:
    event = view(row)
    return msgspec.json.encode({"type": event.kind, "timestamp": event.at, "data": event})


def slack_body(row: StoredEvent) -> bytes:
    """Users' text can neither mention, link nor format: the block is plain text."""
    text = _text(view(row))
    while len(escaped := html.escape(text, quote=False)) > MAX_BLOCK:
        text = text[: len(text) * 9 // 10] + "…"
    block = {"type": "section", "text": {"type": "plain_text", "text": escaped, "emoji": False}}
    plain = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return msgspec.json.encode({"text": escaped, "blocks": [block], **plain})


def _text(event: Event) -> str:
    details = event.details
    context = {"in": event.index, "through": event.through, "by": event.actor}
    where = ", ".join(f"{word} {value}" for word, value in context.items() if value)
    lines = [f"wheelgate: {event.action} ({where})"]
    if who := details.get("who"):
        lines.append(f"Downloaded by: {_some(list(map(_who, who)), details.get('who_count', 0))}")
    if files := event.filenames:
        lines.append(f"Files: {_some(files)}")
    return "\n".join(lines)


def _who(each: dict[str, Any]) -> str:
    more = ", ".join(filter(None, [each.get("via"), each.get("address")]))
    return (each.get("name") or "anonymous") + (f" ({more})" if more else "")


def _some(names: list[str], total: int = 0) -> str:
    rest = max(total, len(names)) - len(names[:NAMED])
    return ", ".join(names[:NAMED]) + (f" and {rest} more" if rest else "")


def headers(row: StoredEvent, body: bytes, key: bytes | None) -> dict[str, str]:
    """As Standard Webhooks has them."""
    # With its time, since an event's id can come round again after a restore.
    message_id, now = f"evt_{row.id}_{int((row.at or 0) * 1000)}", str(int(time.time()))
    made = {"Content-Type": "application/json", "webhook-id": message_id, "webhook-timestamp": now}
    if key:
        digest = hmac.digest(key, f"{message_id}.{now}.".encode() + body, "sha256")
        made["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"
    return made
