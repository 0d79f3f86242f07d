"""Logs on standard error, as text or as JSON, one line for each event."""

import json
import logging

from wheelgate.config.settings import Settings
from wheelgate.core.times import iso
from wheelgate.gateway.http.access_log import ESCAPES
from wheelgate.gateway.http.request_ids import current_id


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Escaped, so that a filename or a reason cannot forge a line.
        message = record.getMessage().translate(ESCAPES)
        if request_id := current_id():
            message += f" [request {request_id}]"
        trace = f"\n{self.formatException(record.exc_info)}" if record.exc_info else ""
        return f"{iso(record.created)[:23]}Z {record.levelname.lower()} {message}{trace}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": iso(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if request_id := current_id():
            entry["request_id"] = request_id
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def set_up_logs(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if settings.log_format == "json" else _Text())
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler], force=True)
