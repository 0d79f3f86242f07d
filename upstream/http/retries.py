"""Retrying upstream requests: which failures are retried, and how soon."""

import random
import time
from collections.abc import Awaitable, Callable
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, TypeVar

from aiohttp import ClientResponse

from wheelgate.core.errors import UpstreamError
from wheelgate.formats.changelog import BLOCKED_HEADER

if TYPE_CHECKING:
    from tenacity import RetryCallState

T = TypeVar("T")
ATTEMPTS = 3
RETRY_DEADLINE = 8.0
"""No attempt starts later than this, except after silence: pip gives up on us after 15 seconds."""
MAX_RETRY_AFTER = 300.0


class Transient(UpstreamError):
    """An upstream failure that is worth a retry."""


class FirstByteTimeout(Transient):
    """No first byte came. A proxy that is itself fetching may have the answer by the next try."""


def status_error(response: ClientResponse) -> UpstreamError:
    message = f"{response.url.raw_host} answered {response.status}"
    if response.status in (408, 429) or response.status >= 500:
        return Transient(message, _retry_after(response.headers.get("Retry-After", "")))
    if BLOCKED_HEADER in response.headers:
        return UpstreamError(f"{message}: its policy blocks this")
    hint = "; check this index's credentials" if response.status in (401, 403) else ""
    return UpstreamError(message + hint)


def _retry_after(value: str) -> float | None:
    try:
        wait = (
            int(value)
            if value.isdigit()
            else parsedate_to_datetime(value).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return None
    return min(max(wait, 0), MAX_RETRY_AFTER)


def _pause(state: "RetryCallState") -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "retry_after", None)
    return float(asked or random.uniform(0.5, 1) * 0.1 * 2 ** (state.attempt_number - 1))


async def retry(call: Callable[[], Awaitable[T]], attempts: int = ATTEMPTS) -> T:
    # Nearly every call works at once, and tenacity would cost as much as a small download does.
    started = time.monotonic()
    try:
        return await call()
    except Transient as error:
        first_failure = [error]
    from tenacity import AsyncRetrying, retry_if_exception_type

    async def attempt() -> T:
        if first_failure:
            raise first_failure.pop()
        return await call()

    def must_stop(state: "RetryCallState") -> bool:
        if state.attempt_number >= attempts:
            return True
        if state.outcome and isinstance(state.outcome.exception(), FirstByteTimeout):
            return state.attempt_number > 1
        return time.monotonic() + state.upcoming_sleep >= started + RETRY_DEADLINE

    retrying = AsyncRetrying(
        retry=retry_if_exception_type(Transient),
        wait=_pause,
        stop=must_stop,
        reraise=True,
    )
    result: T = await retrying(attempt)
    return result
