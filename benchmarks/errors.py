"""What turns a figure into a failure."""

import aiohttp


class Failure(Exception):
    """A wrong answer, or a program that did not do its job."""


FAILURES = (Failure, aiohttp.ClientError, OSError)


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Failure(problem)


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
