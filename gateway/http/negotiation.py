"""Choosing a page's format and encoding."""

import re
from functools import lru_cache

import mimeparse
from aiohttp import hdrs, web

from wheelgate.formats.simple_render import HTML, JSON, LEGACY_HTML

_OFFERS = (JSON, HTML, LEGACY_HTML)  # A tie goes to the last.
_CODING = re.compile(r"\s*([\w*-]+)\s*(?:;\s*q\s*=\s*([0-9.]+)\s*)?")


def page_format(request: web.BaseRequest) -> str:
    asked = request.query.get("format", "").replace(" ", "+") if request.query_string else ""
    return _best(asked or ",".join(request.headers.getall(hdrs.ACCEPT, ())))


@lru_cache(maxsize=256)
def _best(accept: str) -> str:
    try:
        best = mimeparse.best_match(_OFFERS, accept.lower().replace(".latest+", ".v1+"))
    except ValueError:
        return LEGACY_HTML
    return best or LEGACY_HTML  # Like PyPI, never a 406.


@lru_cache(maxsize=256)
def _takes_gzip(accept_encoding: str) -> bool:
    codings = filter(None, map(_CODING.fullmatch, accept_encoding.lower().split(",")))
    welcome = {coding[1]: bool((coding[2] or "1").strip("0.")) for coding in codings}
    return welcome.get("gzip", welcome.get("*", False))


def takes_gzip(request: web.BaseRequest) -> bool:
    return _takes_gzip(",".join(request.headers.getall(hdrs.ACCEPT_ENCODING, ())))
