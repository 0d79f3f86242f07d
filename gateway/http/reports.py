"""From a query string to a report, the same for a page and for the API."""

import re

from wheelgate.auth.access import Access
from wheelgate.core.errors import Invalid
from wheelgate.core.names import fold, printable
from wheelgate.gateway.http.context import RequestContext
from wheelgate.overlay.registry import Indexes
from wheelgate.services.activity import Activity, activity
from wheelgate.services.search import Results, search
from wheelgate.services.status import Status, status
from wheelgate.services.usage import Usage
from wheelgate.services.visibility import Visibility
from wheelgate.store.db.database import Database
from wheelgate.store.tables.activity import Filter, Log

MAX_TEXT = 300


def text_in(context: RequestContext, name: str) -> str:
    text = printable(context.request.query.get(name, "")).strip()
    if len(text) > MAX_TEXT:
        raise Invalid(f"{name} is longer than {MAX_TEXT} characters")
    return text


def number_in(context: RequestContext, name: str) -> int | None:
    text = text_in(context, name)
    if text and not re.fullmatch(r"[1-9][0-9]{0,17}", text):
        raise Invalid(f"{name} must be a whole number, from 1")
    return int(text) if text else None


def filter_in(context: RequestContext) -> Filter:
    names = ("index", "project", "actor", "kind", "token")
    index, project, actor, kind, token = (text_in(context, name) for name in names)
    return Filter(index, fold(project), actor, kind, token, number_in(context, "before"))


class Reports:
    """Search, activity and status, as the principal of a request may see them."""

    def __init__(
        self, db: Database, indexes: Indexes, access: Access, usage: Usage, max_cache_size: int
    ) -> None:
        self._db = db
        self._indexes = indexes
        self._access = access
        self._usage = usage
        self._max_cache_size = max_cache_size

    def visibility(self, context: RequestContext) -> Visibility:
        return Visibility(self._indexes.graph, self._access, context.principal, context.mounted)

    async def search(self, context: RequestContext) -> Results:
        index = context.params.get("index") or text_in(context, "index")
        page, start = number_in(context, "page") or 1, number_in(context, "start")
        visibility, text = self.visibility(context), text_in(context, "q")
        return await search(self._db, self._indexes, visibility, text, index, page, start)

    async def activity(self, context: RequestContext, default_log: Log = "events") -> Activity:
        log = text_in(context, "log") or default_log
        return await activity(self._db, self.visibility(context), log, filter_in(context))

    async def status(self, context: RequestContext) -> Status:
        return await status(
            self._db,
            self._indexes,
            self._max_cache_size,
            self._usage,
            self.visibility(context),
            text_in(context, "period"),
        )
