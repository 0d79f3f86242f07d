"""Every error that wheelgate explains to its user, and the HTTP status for each."""

from collections.abc import Iterable


class WheelgateError(Exception):
    """A failure whose message is one sentence that names the cause."""

    status = 500
    """The HTTP status that reports it."""


class ConfigError(WheelgateError):
    """A setting, or a file that a setting names, cannot be used."""


class Invalid(WheelgateError):
    """Input that is malformed or makes no sense."""

    status = 400


class Unauthenticated(WheelgateError):
    """Credentials are needed, and are missing or wrong."""

    status = 401


class Forbidden(WheelgateError):
    """The principal is known, and lacks the permission."""

    status = 403


class Blocked(Forbidden):
    """A policy rule refuses the project or file. The message names the rule."""

    def __init__(self, message: str, project: str = "") -> None:
        super().__init__(message)
        self.project = project


class NotFound(WheelgateError):
    """The thing does not exist. Never raised for "could not ask"."""

    status = 404


class NotAllowed(WheelgateError):
    """The resource does not take this method or action."""

    status = 405

    def __init__(self, message: str, methods: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.methods = sorted(methods)


class TooSlow(WheelgateError):
    """The client took too long to send its request."""

    status = 408


class Conflict(WheelgateError):
    """The request contradicts what is stored."""

    status = 409


class PreconditionFailed(WheelgateError):
    """The thing is no longer as the caller last saw it."""

    status = 412


class TooLarge(WheelgateError):
    """Input is past a size limit."""

    status = 413


class Unavailable(WheelgateError):
    """Something that was needed could not be reached. Trying again may work."""

    status = 503

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RateLimited(Unavailable):
    """The client is past a rate limit."""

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
    """There is no room to store something."""

    status = 507


class Offline(Unavailable):
    """The thing is not cached, and no upstream may be asked."""
