"""What can go wrong with a request, and the HTTP status for each."""

from collections.abc import Iterable

from config.errors import WheelgateError


class Invalid(WheelgateError):
    status = 400


class Unauthenticated(WheelgateError):
    status = 401


class Forbidden(WheelgateError):
    status = 403


class Blocked(Forbidden):
    """A rule leaves the thing out. The message names the rule."""


class NotFound(WheelgateError):
    """Asked, and it is not there. Never raised for "could not ask"."""

    status = 404


class NotAllowed(WheelgateError):
    status = 405

    def __init__(self, message: str, methods: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.methods = sorted(methods)


class TooSlow(WheelgateError):
    status = 408


class Conflict(WheelgateError):
    status = 409


class TooLarge(WheelgateError):
    status = 413


class Unavailable(WheelgateError):
    """Could not ask. Trying again may work."""

    status = 503

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RateLimited(Unavailable):
    status = 429


class UpstreamError(Unavailable):
    """An upstream failed, or gave an answer that cannot be used."""

    status = 502


class StorageError(Unavailable):
    """The database or the blob store failed."""


class DiskFull(StorageError):
    status = 507


class Offline(Unavailable):
    """It is not held here, and no upstream may be asked."""
