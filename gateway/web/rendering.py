"""Templates and assets. Neither they nor jinja2 are loaded until a page is asked for."""

import asyncio
import hashlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from aiohttp import web

from wheelgate.core import VERSION
from wheelgate.core.errors import NotFound
from wheelgate.gateway.http.context import RequestContext

if TYPE_CHECKING:
    from jinja2 import Environment

_FOLDER = Path(__file__).parent
_ASSETS = {"site.css": "text/css", "site.js": "text/javascript", "icon.svg": "image/svg+xml"}
# Its own thread, so that people reading pages never hold up an installer's.
_thread = ThreadPoolExecutor(1, "web")


@cache
def _asset(name: str) -> tuple[bytes, str]:
    body = (_FOLDER / "static" / name).read_bytes()
    return body, hashlib.sha256(body).hexdigest()[:12]


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    from wheelgate.gateway.web import charts, template_filters

    environment = Environment(
        loader=FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(template_filters.FILTERS)
    environment.globals.update(
        asset=lambda name: f"-/static/{name}?v={_asset(name)[1]}",
        chart=charts.chart,
        with_query=template_filters.with_query,
        wheelgate_version=VERSION,
    )
    return environment


async def render(template: str, values: Mapping[str, object]) -> bytes:
    def work() -> bytes:
        page = _environment().get_template(f"{template}.html").render(values)
        return page.encode(errors="replace")

    return await asyncio.get_running_loop().run_in_executor(_thread, work)


async def asset(context: RequestContext) -> web.StreamResponse:
    if (name := context.params["name"]) not in _ASSETS:
        raise NotFound("There is nothing at this URL")
    body, version = await asyncio.get_running_loop().run_in_executor(_thread, _asset, name)
    is_pinned = context.request.query.get("v") == version
    headers = {
        "Cache-Control": "public, max-age=31536000, immutable" if is_pinned else "no-cache",
        "X-Content-Type-Options": "nosniff",
    }
    return web.Response(body=body, content_type=_ASSETS[name], charset="utf-8", headers=headers)
