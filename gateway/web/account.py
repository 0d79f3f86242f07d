"""The pages of tokens and people, and the approval of `wheelgate login`."""

from urllib.parse import urlencode

from aiohttp import web

from wheelgate.auth.logins import Logins
from wheelgate.auth.people import People
from wheelgate.auth.tokens import NewSecret, Tokens
from wheelgate.core.errors import Conflict, Forbidden, Invalid
from wheelgate.gateway.http.bodies import lifetime_of
from wheelgate.gateway.http.reports import number_in, text_in
from wheelgate.gateway.web.page_context import PageContext
from wheelgate.gateway.web.slices import sliced

PER_PAGE = 100


class AccountPages:
    """What a person does about their own access, and an admin about everyone's."""

    def __init__(self, tokens: Tokens, people: People, logins: Logins, roles: list[str]) -> None:
        self._tokens = tokens
        self._people = people
        self._logins = logins
        self._roles = roles

    async def list_tokens(self, context: PageContext) -> web.Response:
        return await self._tokens_page(context, 200)

    async def create_token(self, context: PageContext) -> web.Response:
        """Answered with no redirect, since the secret must not go into an address."""
        form = context.form
        try:
            made = await self._tokens.create(
                context.principal,
                form.get("name", ""),
                form.get("grants", "").split(),
                lifetime_of(form.get("expires")),
                form.get("role", "").split(),
                "shared" in form,
            )
        except (Invalid, Conflict, Forbidden) as error:
            return await self._tokens_page(context, error.status, problem=str(error))
        return await self._tokens_page(context, 201, made)

    async def rotate_token(self, context: PageContext) -> web.Response:
        made = await self._tokens.rotate(context.principal, context.params["name"])
        return await self._tokens_page(context, 200, made)

    async def revoke_token(self, context: PageContext) -> web.Response:
        await self._tokens.revoke(context.principal, context.params["name"])
        return context.redirect("-/tokens?done=revoke")

    async def list_people(self, context: PageContext) -> web.Response:
        listed = await self._people.visible(context.principal, text_in(context, "user") or None)
        return await context.render(
            "people", people=sliced(listed, number_in(context, "page"), PER_PAGE)
        )

    async def change_person(self, context: PageContext) -> web.Response:
        name, is_disabled = context.params["name"], context.params["verb"] == "disable"
        await self._people.set_disabled(context.principal, name, is_disabled)
        return context.redirect(f"-/people?{urlencode({'user': name})}")

    async def login_form(self, context: PageContext) -> web.Response:
        return await context.render("login", code=text_in(context, "code"), problem="")

    async def approve_login(self, context: PageContext) -> web.Response:
        code = context.form.get("code", "")
        try:
            await self._logins.approve(context.principal, code)
        except Invalid as error:
            return await context.render("login", error.status, code=code, problem=str(error))
        return context.redirect("-/login?done=approve")

    async def _tokens_page(
        self, context: PageContext, status: int, made: NewSecret | None = None, problem: str = ""
    ) -> web.Response:
        user = text_in(context, "user") or None
        listed = await self._tokens.visible(context.principal, user, of_everyone=False)
        return await context.render(
            "tokens",
            status,
            tokens=sliced(listed, number_in(context, "page"), PER_PAGE),
            made=made,
            problem=problem,
            form=context.form,
            roles=self._roles,
        )
