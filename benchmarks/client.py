"""Asking as pip does, and checking the answers."""

import gzip
import html
import re
import ssl
import time
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urldefrag, urljoin

import aiohttp
import msgspec
from pip._internal.network.session import user_agent

from benchmarks.catalog import Entry
from benchmarks.errors import Failure, require

Headers = Mapping[str, str]

JSON_PAGE = {
    "Accept": "application/vnd.pypi.simple.v1+json, "
    "application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01",
    "Accept-Encoding": "gzip, deflate",
    "User-Agent": user_agent(),
}
HTML_PAGE = JSON_PAGE | {"Accept": "text/html"}
UNCOMPRESSED_PAGE = JSON_PAGE | {"Accept-Encoding": "identity"}
LAST_PAGE = JSON_PAGE | {"Connection": "close"}
FILE = JSON_PAGE | {"Accept": "*/*", "Accept-Encoding": "identity"}

_ANCHOR = re.compile(r'<a\s[^>]*?href="([^"]*)"[^>]*>\s*([^<\s]+)')
_DECODERS = {"gzip": gzip.decompress, "deflate": zlib.decompress}


class Link(NamedTuple):
    href: str
    sha256: str | None


@dataclass(frozen=True)
class Answer:
    url: str
    headers: Headers
    wire: bytes
    """Still compressed, so that decoding is never part of a timing."""
    seconds: float

    @property
    def body(self) -> bytes:
        return _DECODERS.get(self.headers.get("Content-Encoding", ""), bytes)(self.wire)

    @property
    def is_json(self) -> bool:
        return "json" in self.headers.get("Content-Type", "")

    def json(self) -> dict:
        require(self.is_json, f"{self.url} is not JSON")
        return msgspec.json.decode(self.body)

    def links(self) -> dict[str, Link]:
        if self.is_json:
            files = self.json()["files"]
            return {f["filename"]: Link(f["url"], f["hashes"].get("sha256")) for f in files}
        anchors = _ANCHOR.findall(self.body.decode())
        return {
            html.unescape(text): Link(html.unescape(href), href.partition("#sha256=")[2])
            for href, text in anchors
        }

    def file_url(self, filename: str) -> str:
        link = self.links().get(filename)
        require(link, f"{self.url} does not list {filename}")
        return urldefrag(urljoin(self.url, link.href)).url


def new_session(tls: ssl.SSLContext | bool = True) -> aiohttp.ClientSession:
    # Its connections close before those of any server time out.
    connector = aiohttp.TCPConnector(keepalive_timeout=1, ssl=tls)
    return aiohttp.ClientSession(connector=connector, auto_decompress=False)


async def fetch(
    session: aiohttp.ClientSession,
    url: str,
    headers: Headers = JSON_PAGE,
    *,
    post: bytes | None = None,
    status: int = 200,
) -> Answer:
    started = time.perf_counter()
    method = "GET" if post is None else "POST"
    async with session.request(
        method, url, headers=headers, data=post, allow_redirects=False
    ) as response:
        wire = await response.read()
    answer = Answer(url, response.headers, wire, time.perf_counter() - started)
    if response.status != status:
        raise Failure(f"{method} {url} gave {response.status}: {answer.body[:200]!r}")
    return answer


def check_page(answer: Answer, headers: Headers, expected: Iterable[Entry]) -> None:
    """It is in the format asked for, and lists every wheel with its hash.

    Servers differ on old eggs and installers, so only wheels count.
    """
    require(answer.is_json == ("json" in headers["Accept"]), f"{answer.url} has the wrong format")
    listed = {name: link.sha256 for name, link in answer.links().items()}
    wrong = [
        entry["filename"]
        for entry in expected
        if entry["filename"].endswith(".whl")
        and listed.get(entry["filename"]) != entry["hashes"]["sha256"]
    ]
    require(not wrong, f"{answer.url} lacks or mislists {len(wrong)} wheels, such as {wrong[:1]}")


def check_file(answer: Answer, expected: bytes) -> None:
    require(answer.body == expected, f"{answer.url} has the wrong bytes")
