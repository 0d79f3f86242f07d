"""The page that makes a team's indexes."""

from aiohttp import web

from wheelgate.config.settings import Settings
from wheelgate.core.errors import Conflict, Invalid
from wheelgate.gateway.web.page_context import PageContext
from wheelgate.services.settings.applied import AppliedSettings
from wheelgate.services.settings.teams import Team

SHOWN_REVISIONS = 20


class TeamsPage:
    """The form for a new team, beside the latest changes of the settings."""

    def __init__(self, applied: AppliedSettings, settings: Settings) -> None:
        self._applied = applied
        self._settings = settings

    async def show(self, context: PageContext, problem: str = "") -> web.Response:
        settings = self._settings
        return await context.render(
            "settings",
            400 if problem else 200,
            revisions=(await self._applied.history(context.principal))[:SHOWN_REVISIONS],
            is_from_file=bool(settings.indexes_file),
            caches=[name for name, x in settings.index.items() if x.kind in ("cached", "follower")],
            problem=problem,
            form=context.form,
        )

    async def add(self, context: PageContext) -> web.Response:
        form = context.form
        team = Team(
            form.get("name", ""),
            form.get("public", ""),
            "staging" in form,
            form.get("reserved", "").replace(",", " ").split(),
            form.get("group", ""),
            form.get("quota", ""),
        )
        try:
            await self._applied.add(context.principal, team.tables())
        except (Invalid, Conflict) as error:
            return await self.show(context, str(error))
        return context.redirect(f"-/indexes/{team.name}")
