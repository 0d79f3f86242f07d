"""The URL of a gateway that a token may be sent to."""

import re

from wheelgate.config.identity_validation import is_secure
from wheelgate.core.errors import Invalid


def base_of(url: str) -> str:
    base = (url if "://" in url else f"https://{url}").rstrip("/")
    if not is_secure(base) or not re.fullmatch(r"[\w:/.~%\[\]-]+", base):
        raise Invalid("Give the https:// URL of the gateway's front page, or http:// on loopback")
    return base
