"""The management API under /-/api/. Each route is one call of what the commands call."""

from functools import partial

from aiohttp import web

from wheelgate.core.errors import Invalid
from wheelgate.gateway.api.base import api_route, json_body, json_response
from wheelgate.gateway.api.bodies import (
    Changed,
    ChangeRequest,
    PromoteRequest,
    Refreshed,
    RefreshRequest,
    Released,
)
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.reports import Reports
from wheelgate.gateway.http.routing import Operation, Route
from wheelgate.hosted.lifecycle import Selection
from wheelgate.services.activity import Activity
from wheelgate.services.explain import Explainer, Explanation
from wheelgate.services.release_changes import Act
from wheelgate.services.releases import Releases
from wheelgate.services.search import Results
from wheelgate.services.status import Status

PROJECT = "/-/api/indexes/{index}/projects/{project}"


CHANGES: dict[Act, str] = {
    "yank": "Have installers pass over files unless they are pinned",
    "unyank": "Undo a yank",
    "delete": "Delete hosted files; they can be restored unless it is permanent",
    "undelete": "Undo a delete",
    "hide": "Leave files off this index's pages",
    "unhide": "Undo a hide",
    "restore": "Undo a delete or a hide, whichever there was",
}


class ApiRoutes:
    """Reports, and changes to releases."""

    def __init__(
        self,
        releases: Releases,
        explainer: Explainer,
        reports: Reports,
        idle_timeout: float,
    ) -> None:
        self._idle_timeout = idle_timeout
        self._releases = releases
        self._explainer = explainer
        self._reports = reports

    def routes(self) -> list[Route]:
        get, post = partial(api_route, "GET"), partial(api_route, "POST")
        filters = ("log", "index", "project", "actor", "kind", "token", "before")
        # fmt: off
        return [
            get("/-/api/search", permissions.filtered, self.search, Operation(
                "search", "Find projects by name and summary", Results,
                query=("q", "index", "page", "start"))),
            get("/-/api/activity", permissions.filtered, self.activity, Operation(
                "activity", "What happened, newest first", Activity, query=filters)),
            get("/-/api/status", permissions.filtered, self.status, Operation(
                "status", "Traffic, cache, upstreams and followers", Status, query=("period",))),
            get(f"{PROJECT}/explain", permissions.read, self.explain, Operation(
                "explain", "Which layer answers, and what is left out", Explanation)),
            *(
                post(f"{PROJECT}/{act}", permissions.change, partial(self.change, act), Operation(
                    act, summary, Changed, ChangeRequest))
                for act, summary in CHANGES.items()
            ),
            post(f"{PROJECT}/promote", permissions.change, self.promote, Operation(
                "promote", "Copy a release to another hosted index", Changed, PromoteRequest)),
            post(f"{PROJECT}/refresh", permissions.change, self.refresh, Operation(
                "refresh", "Ask the upstream again now", Refreshed, RefreshRequest)),
            post(f"{PROJECT}/release-name", permissions.project_admin, self.release_name, Operation(
                "release_name", "Let later layers answer for a name", Released)),
        ]
        # fmt: on

    async def search(self, context: RequestContext) -> web.StreamResponse:
        return json_response(await self._reports.search(context))

    async def activity(self, context: RequestContext) -> web.StreamResponse:
        return json_response(await self._reports.activity(context, "journal"))

    async def status(self, context: RequestContext) -> web.StreamResponse:
        return json_response(await self._reports.status(context))

    async def explain(self, context: RequestContext) -> web.StreamResponse:
        index = context.index
        why, _ = await self._explainer.explain(context.principal, index, context.project)
        return json_response(why)

    async def change(self, act: Act, context: RequestContext) -> web.StreamResponse:
        asked = await json_body(context, ChangeRequest, self._idle_timeout)
        if asked.permanent and act != "delete":
            raise Invalid("Only a delete can be permanent")
        changed = await self._releases.change(
            context.principal,
            "purge" if asked.permanent else act,
            context.index,
            Selection(context.project, asked.version, asked.file),
            asked.reason,
        )
        return json_response(Changed(changed))

    async def promote(self, context: RequestContext) -> web.StreamResponse:
        asked, source = (
            await json_body(context, PromoteRequest, self._idle_timeout),
            context.index,
        )
        selection = Selection(context.project, asked.version)
        return json_response(
            Changed(await self._releases.promote(context.principal, source, asked.to, selection))
        )

    async def release_name(self, context: RequestContext) -> web.StreamResponse:
        await self._releases.release_name(context.principal, context.index, context.project)
        return json_response(Released(context.project))

    async def refresh(self, context: RequestContext) -> web.StreamResponse:
        asked, index = (
            await json_body(context, RefreshRequest, self._idle_timeout),
            context.index,
        )
        layers = await self._releases.refresh(
            context.principal, index, context.project, asked.reset_serial
        )
        return json_response(Refreshed(layers))
