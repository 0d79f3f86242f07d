"""The one mapping from an error to an HTTP response."""

import math

import msgspec
from aiohttp import web

from wheelgate.core.errors import Blocked, NotAllowed, Unauthenticated, Unavailable, WheelgateError
from wheelgate.formats.changelog import BLOCKED_HEADER

MAX_REASON = 400


def error_response(error: WheelgateError, as_json: bool = False, page: str = "") -> web.Response:
    """The message is the reason phrase too, since that is all that twine and pip show.

    With the URL of a `page` that says more, the body is problem details, which uv shows.
    """
    message = str(error)
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    if isinstance(error, Unauthenticated):
        headers["WWW-Authenticate"] = 'Basic realm="wheelgate", charset="UTF-8"'
    elif isinstance(error, Unavailable) and error.retry_after:
        headers["Retry-After"] = str(math.ceil(error.retry_after))
    elif isinstance(error, Blocked):
        headers[BLOCKED_HEADER] = "1"
    elif isinstance(error, NotAllowed):
        headers["Allow"] = ", ".join(error.methods)
    reason = "".join(c if " " <= c <= "~" else "?" for c in message[:MAX_REASON])
    if page:
        problem = {"title": "Blocked", "status": error.status, "instance": page}
        problem["detail"] = f"{message}. See {page}"
        headers["Content-Type"] = "application/problem+json"
        details = msgspec.json.encode(problem)
        return web.Response(status=error.status, reason=reason, body=details, headers=headers)
    if as_json:
        return web.json_response(
            {"error": message}, status=error.status, reason=reason, headers=headers
        )
    body = f"{message}\n".encode(errors="replace")
    headers["Content-Type"] = "text/plain; charset=utf-8"
    return web.Response(status=error.status, reason=reason, body=body, headers=headers)
