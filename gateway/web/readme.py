"""A release's description, as HTML that is safe to put in a page."""

import asyncio
import hashlib
import logging
from concurrent.futures import ThreadPoolExecutor
from html import escape
from urllib.parse import unquote

from cachetools import LRUCache

from wheelgate.core.names import printable
from wheelgate.core.units import KIB, MIB

log = logging.getLogger(__name__)

MAX_RENDERED = 256 * KIB
"""Longer text is cut and shown plain, since the renderers' time grows faster than its length."""
_LINKS = ("http://", "https://", "mailto:", "#")
_OWN = "user-content-"
# Apart from the templates' thread, so that a slow README delays no other page.
_thread = ThreadPoolExecutor(1, "readme")
_rendered: LRUCache[bytes, str] = LRUCache(2 * MIB, len)


async def readme_html(text: str, content_type: str) -> str:
    if not text.strip():
        return ""
    key = hashlib.sha256(f"{content_type}\n{text}".encode(errors="replace")).digest()
    if (html := _rendered.get(key)) is None:
        loop = asyncio.get_running_loop()
        html = await loop.run_in_executor(_thread, _render, text, content_type.lower())
        if len(html) <= _rendered.maxsize:
            _rendered[key] = html
    return html


def _render(text: str, content_type: str) -> str:
    if len(text) > MAX_RENDERED:
        return f"<pre>{escape(text[:MAX_RENDERED])}</pre><p><em>The rest is left out.</em></p>"
    text = printable(text)
    try:
        if html := _marked_up(text, content_type):
            return _confined(html)
    except Exception as error:  # docutils has many ways to fail on odd text.
        log.info("A description could not be rendered: %r", error)
    return f"<pre>{escape(text)}</pre>"


def _marked_up(text: str, content_type: str) -> str | None:
    if content_type.startswith("text/markdown"):
        from readme_renderer import markdown

        return markdown.render(text, "CommonMark" if "commonmark" in content_type else "GFM")
    if content_type.startswith("text/plain"):
        return None
    from readme_renderer import rst

    return rst.render(text)  # The default, by the core metadata specification.


def _confined(html: str) -> str:
    """With no image to fetch, and no class, id or link by which it could pass for our own page."""
    from readme_renderer.clean import clean
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(f"<body>{html}")
    for image in tree.css("img"):
        alt = image.attributes.get("alt")
        # reStructuredText uses the address where there is no other text.
        image.replace_with(
            f"[{'image' if alt == image.attributes.get('src') else alt}]" * bool(alt)
        )
    ids = {(node.id or "").removeprefix(_OWN) for node in tree.css("[id]")}
    for node in tree.css("[class], [id], [href]"):
        given = {name: value or "" for name, value in node.attributes.items()}
        if len(given.get("class", "")) > 3:  # Those of highlighted code are shorter.
            del node.attrs["class"]
        if "id" in given:
            node.attrs["id"] = _OWN + given["id"].removeprefix(_OWN)
        if (link := given.get("href")) is None:
            continue
        # A link with no text, as beside each heading, would be a tab stop that nobody can see.
        if not (node.text().strip() and link.lower().startswith(_LINKS)):
            del node.attrs["href"]
        elif link.startswith("#"):
            target = link[1:].removeprefix(_OWN)
            node.attrs["href"] = f"#{_OWN}{target}"
            if unquote(target) not in ids:
                del node.attrs["href"]
    # Cleaning comes last, so that nothing above has to be trusted.
    return clean((tree.body and tree.body.inner_html) or "") or ""
