"""Every error that wheelgate explains to its user, and the HTTP status for each."""

from collections.abc import Iterable


class WheelgateError(Exception):
    """A failure whose message is one sentence that names the cause."""

    status = 500
    """The HTTP status that reports it."""


class ConfigError(WheelgateError):
    """A setting, or a file that a setting names, cannot be used."""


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


class Locked(StorageError):
    """Another process has held the write lock for too long."""

    def __init__(self, holder: str) -> None:
        super().__init__(f"Nothing can be written while {holder} holds the write lock", 5)
        self.holder = holder


class Damaged(StorageError):
    """A stored file does not have its hash."""

    def __init__(self, sha256: str) -> None:
        super().__init__(f"The stored blob {sha256} is damaged")


class Vanished(StorageError):
    """A stored file was removed between being found and being read."""


class DiskFull(StorageError):
    status = 507


class Offline(Unavailable):
    """It is not held here, and no upstream may be asked."""
