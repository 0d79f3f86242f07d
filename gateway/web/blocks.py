"""The page of blocks and waivers."""

from collections.abc import Sequence

from aiohttp import web

from wheelgate.core.errors import Invalid
from wheelgate.gateway.http.bodies import lifetime_of
from wheelgate.gateway.web.page_context import PageContext
from wheelgate.services.blocks import Blocks


class BlocksPage:
    """Lists the rules in force, and takes the forms that make and end them."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks

    async def show(
        self, context: PageContext, problem: str = "", not_blocked: Sequence[str] = ()
    ) -> web.Response:
        return await context.render(
            "blocks",
            400 if problem else 200,
            blocks=await self._blocks.blocks(context.principal),
            waivers=await self._blocks.waivers(context.principal),
            problem=problem,
            not_blocked=not_blocked,
            verb=context.params.get("verb"),
            form=context.form,
        )

    async def change(self, context: PageContext) -> web.Response:
        form, principal, blocks = context.form, context.principal, self._blocks
        rule, reason, index = (form.get(name, "") for name in ("rule", "reason", "index"))
        try:
            match context.params["verb"]:
                case "block":
                    made = await blocks.block(principal, rule, reason, "hosted" in form)
                    if made.not_blocked:
                        return await self.show(context, not_blocked=made.not_blocked)
                case "unblock":
                    await blocks.unblock(principal, rule, "hosted" in form)
                case "waive":
                    seconds = lifetime_of(form.get("for"), "For") or 0
                    await blocks.waive(principal, index, rule, seconds, reason)
                case _:
                    await blocks.unwaive(principal, index, rule)
        except Invalid as error:
            return await self.show(context, str(error))
        return context.redirect("-/blocks")
