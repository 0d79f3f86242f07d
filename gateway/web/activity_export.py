"""The activity page's rows as CSV."""

from collections.abc import AsyncIterator

import msgspec
from aiohttp import web

from wheelgate.formats.spreadsheet import csv_text
from wheelgate.gateway.http.reports import filter_in, text_in
from wheelgate.gateway.web.page_context import PageContext
from wheelgate.services.activity import Activity, activity
from wheelgate.services.events import Event
from wheelgate.store.db.database import Database

ROWS_AT_ONCE = 500
_COLUMNS = (
    "id", "at", "kind", "action", "actor", "via", "index", "through", "project", "version",
    "subject", "reason",
)  # fmt: skip
_HEADERS = {
    "Content-Type": "text/csv; charset=utf-8",
    "Content-Disposition": 'attachment; filename="activity.csv"',
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


def _cells(event: Event) -> list[object]:
    details = msgspec.json.encode(event.details).decode()
    return [*(getattr(event, name) for name in _COLUMNS), details]


async def export(db: Database, context: PageContext) -> web.Response:
    """Every row that the filters match, read and sent a page at a time."""
    log, wanted = text_in(context, "log") or "events", filter_in(context)

    async def read(before: int | None) -> Activity:
        page = wanted._replace(before=before)
        return await activity(db, context.visibility, log, page, ROWS_AT_ONCE)

    async def chunks(page: Activity) -> AsyncIterator[bytes]:
        yield csv_text([[*_COLUMNS, "details"], *map(_cells, page.events)]).encode()
        while page.next_before:
            page = await read(page.next_before)
            yield csv_text(map(_cells, page.events)).encode()

    # The first page is read here, so that a refusal has its own status.
    return web.Response(body=chunks(await read(wanted.before)), headers=_HEADERS)
