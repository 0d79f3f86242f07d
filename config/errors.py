"""The root of every error that wheelgate explains to its user."""


class WheelgateError(Exception):
    """A failure whose message is one sentence that names the cause."""

    status = 500
    """The HTTP status that reports it."""


class ConfigError(WheelgateError):
    """A setting, or a file that a setting names, cannot be used."""
