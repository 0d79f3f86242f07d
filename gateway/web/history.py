"""The pages of download history: who, the report, and the forms that purge and dismiss."""

from aiohttp import web

from wheelgate.core.errors import Invalid
from wheelgate.gateway.api.history import HistoryQueries, report_response
from wheelgate.gateway.web.page_context import PageContext
from wheelgate.gateway.web.slices import sliced
from wheelgate.services.history.exposures import Exposures
from wheelgate.services.purge import purge
from wheelgate.store.store import Store

ROWS = 200


class HistoryPages:
    """Shows who has a project and what is in use."""

    def __init__(self, store: Store, queries: HistoryQueries) -> None:
        self._store = store
        self._queries = queries

    async def who(self, context: PageContext) -> web.Response:
        query, found, problem = context.request.query, None, ""
        try:
            if query.get("project"):
                found = await self._queries.who(context.principal, query)
        except Invalid as error:
            problem = str(error)
        rows = sliced(found.who if found else [], _page(context), ROWS)
        status = 400 if problem else 200
        return await context.render("who", status, found=found, rows=rows, problem=problem)

    async def report(self, context: PageContext) -> web.Response:
        query, made, problem = context.request.query, None, ""
        try:
            made = await self._queries.report(context.principal, query)
        except Invalid as error:
            problem = str(error)
        if made and (form := query.get("format")):
            response = await report_response(made, form)
            name = "report.cdx.json" if form == "cyclonedx" else f"report.{form}"
            response.headers["Content-Disposition"] = f'attachment; filename="{name}"'
            return response
        rows = sliced(made.releases if made else [], _page(context), ROWS)
        status = 400 if problem else 200
        return await context.render("report", status, made=made, rows=rows, problem=problem)

    async def purge(self, context: PageContext) -> web.Response:
        project, version = context.form.get("project", ""), context.form.get("version") or None
        purged = await purge(self._store, context.principal, project, version)
        return await context.render("purged", purged=purged)

    async def dismiss(self, context: PageContext) -> web.Response:
        given = context.form.get("id", "")
        wanted = None if given == "all" else _number(given, "id")
        await Exposures(self._store.db).dismiss(context.principal, wanted)
        return context.redirect("-/operations")


def _page(context: PageContext) -> int:
    return _number(context.request.query.get("page", "1"), "page")


def _number(text: str, field: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise Invalid(f"{field} is a whole number of at most nine digits")
    return int(text)
