"""PEP 381's download statistics and its list of mirrors."""

import asyncio
import calendar
import re
import time
from collections import Counter
from datetime import date
from functools import cache, partial

from aiohttp import web

from wheelgate.auth.access import Access
from wheelgate.auth.principals import Principal
from wheelgate.core.cpu import compute
from wheelgate.core.errors import Invalid, NotFound, UpstreamError
from wheelgate.core.grants import Action
from wheelgate.core.invalidation import CacheDependency
from wheelgate.core.times import iso
from wheelgate.core.units import MIB, Size
from wheelgate.formats import pep381
from wheelgate.formats.pep381 import Statistics
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.context import RequestContext, Subject
from wheelgate.gateway.http.response_cache import ResponseCache
from wheelgate.gateway.http.responses import CachedResponse, page_response
from wheelgate.gateway.http.routing import At, Route
from wheelgate.gateway.http.sending import send
from wheelgate.services.usage import Usage
from wheelgate.store.db.database import Database
from wheelgate.store.tables import downloads
from wheelgate.upstream.http.client import Client

SUMS_KEPT_FOR = 60.0
MAX_LISTING = Size(16 * MIB)
_BZIP2 = "application/x-bzip2"
_DAY = r"(?P<day>[0-9]{4}-[0-9]{2}-[0-9]{2})\.bz2"
_MONTH = r"(?P<month>[0-9]{4}-[0-9]{2})\.bz2"
_PRIVATE = {"Cache-Control": "private, no-cache"}


class StatisticsRoutes:
    """Download counts. A principal is shown only the rows for projects that they may read."""

    def __init__(
        self,
        db: Database,
        access: Access,
        responses: ResponseCache,
        usage: Usage,
        mirrors: dict[str, Client],
    ) -> None:
        self._db = db
        self._access = access
        self._responses = responses
        self._usage = usage
        self._mirrors = mirrors
        self._asking = asyncio.Semaphore(8)

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/mirrors/?", At.ROOT, permissions.anyone, self.mirrors),
            Route(
                "GET",
                "/local-stats(/days)?/?",
                At.ROOT,
                permissions.filtered,
                self.listing,
                "listing",
            ),
            Route(
                "GET",
                f"/local-stats/days/{_DAY}",
                At.ROOT,
                permissions.filtered,
                self.local,
                "listing",
            ),
            Route(
                "GET",
                "/stats(/(?P<period>days|months))?/?",
                At.ROOT,
                permissions.filtered,
                self.sums,
                "listing",
            ),
            Route(
                "GET",
                f"/stats/(days/{_DAY}|months/{_MONTH})",
                At.ROOT,
                permissions.filtered,
                self.summed,
                "listing",
            ),
        ]

    async def mirrors(self, context: RequestContext) -> web.StreamResponse:
        return web.Response(text="".join(f"{url}\n" for url in self._mirrors))

    async def listing(self, context: RequestContext) -> web.StreamResponse:
        await self._usage.flush()
        days = await self._db.read(downloads.days)
        return _links(context, "Downloads by day", [f"local-stats/days/{day}.bz2" for day in days])

    async def sums(self, context: RequestContext) -> web.StreamResponse:
        """Lists the days, or months, that we or a mirror have counts for."""
        period = context.params.get("period")
        if not period:
            return _links(context, "Downloads", ["stats/days/", "stats/months/"])
        await self._usage.flush()
        theirs = map(self._their_days, self._mirrors_for(context.principal))
        lists = await asyncio.gather(self._db.read(downloads.days), *theirs)
        today, width = iso(time.time()), len("2000-01-01" if period == "days" else "2000-01")
        names = sorted({day[:width] for days in lists for day in days if day <= today})
        paths = [f"stats/{period}/{name}.bz2" for name in names]
        return _links(context, f"Downloads by {period[:-1]}", paths)

    async def local(self, context: RequestContext) -> web.StreamResponse:
        counts = await self._ours(context.principal, _days(context))
        body = await compute(len(counts), partial(pep381.write_statistics, counts))
        return web.Response(body=body, content_type=_BZIP2, headers=_PRIVATE)

    async def summed(self, context: RequestContext) -> web.StreamResponse:
        days, principal = _days(context), context.principal

        async def build() -> CachedResponse:
            asked = [self._theirs(url, day) for url in self._mirrors_for(principal) for day in days]
            total: Statistics = Counter()
            for counts in await asyncio.gather(self._ours(principal, days), *asked):
                await compute(len(counts), partial(total.update, counts))
            body = await compute(len(total), partial(pep381.write_statistics, total))
            dependencies = (CacheDependency(time.time() + SUMS_KEPT_FOR * bool(asked)),)
            return page_response(
                Subject("listing", "", None, True), dependencies, _BZIP2, None, [body], False
            )

        response = await self._responses.get(("sums", principal, *days), build)
        return await send(context.request, response)

    async def _ours(self, principal: Principal, days: list[str]) -> Statistics:
        await self._usage.flush()
        rows = await self._db.read(downloads.between, days[0], days[-1])
        may_see = cache(partial(self._access.may_see, principal))

        def add_up() -> Statistics:
            counts: Statistics = Counter()
            for layer, project, filename, agent, count in rows:
                if may_see(layer, project):
                    counts[project, filename, agent] += count
            return counts

        return await compute(len(rows), add_up)

    def _mirrors_for(self, principal: Principal) -> list[str]:
        """What a mirror shows to our credentials cannot be sorted by who may read it here."""
        return [
            url
            for url, client in self._mirrors.items()
            if not client.credentials.exist or principal.may(Action.READ, None)
        ]

    async def _their_days(self, mirror: str) -> list[str]:
        try:
            async with self._asking:
                url = f"{mirror}local-stats/days/"
                body = await self._mirrors[mirror].read(url, {}, MAX_LISTING) or b""
        except UpstreamError as error:
            raise UpstreamError(f"Cannot read the statistics of {mirror}: {error}") from error
        days = await compute(len(body) / 100, partial(re.findall, _DAY.encode(), body))
        return [day.decode() for day in set(days)]

    async def _theirs(self, mirror: str, day: str) -> Statistics:
        """A mirror that cannot be asked fails the sum, which would otherwise be wrong."""
        url = f"{mirror}local-stats/days/{day}.bz2"
        try:
            async with self._asking:
                body = await self._mirrors[mirror].read(url, {}, pep381.MAX_STATISTICS)
            return (
                await compute(len(body), partial(pep381.read_statistics, body))
                if body
                else Counter()
            )
        except (UpstreamError, Invalid) as error:
            raise UpstreamError(f"Cannot read the statistics of {mirror}: {error}") from error


def _links(context: RequestContext, title: str, paths: list[str]) -> web.Response:
    links = "".join(
        f'<a href="{context.to_root}{path}">{path.rstrip("/").rpartition("/")[2]}</a><br>\n'
        for path in paths
    )
    text = f"<!DOCTYPE html>\n<title>{title}</title>\n{links}"
    return web.Response(text=text, content_type="text/html", headers=_PRIVATE)


def _days(context: RequestContext) -> list[str]:
    """Those of the day or month that was asked for, up to today."""
    try:
        first = date.fromisoformat(context.params.get("day") or f"{context.params['month']}-01")
    except ValueError as error:
        raise NotFound("There is no such date") from error
    last = first.day if "day" in context.params else calendar.monthrange(first.year, first.month)[1]
    spelled = (first.replace(day=day).isoformat() for day in range(first.day, last + 1))
    if days := [day for day in spelled if day <= iso(time.time())]:
        return days
    raise NotFound("That date is yet to come")
