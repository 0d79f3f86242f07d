"""Importing aiohttp without the CAs that it loads for itself."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_VARIABLE = "SSL_CERT_FILE"


@contextmanager
def no_default_cas() -> Iterator[None]:
    """Wrap the first import of aiohttp in this, before any thread starts.

    It reads every CA twice as it is imported, which takes 50 ms and 2 MiB. Each of our connections
    is given a context of its own, so those are never used.
    """
    before = os.environ.get(_VARIABLE)
    os.environ[_VARIABLE] = os.devnull
    try:
        yield
    finally:
        if before is None:
            del os.environ[_VARIABLE]
        else:
            os.environ[_VARIABLE] = before
