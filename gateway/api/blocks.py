"""The management API's calls about blocks and waivers."""

from functools import partial

from aiohttp import web
from msgspec import Struct, field

from wheelgate.gateway.api.base import api_route, json_body, json_response
from wheelgate.gateway.http.bodies import lifetime_of
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.permissions import admin
from wheelgate.gateway.http.routing import Operation, Route
from wheelgate.services.blocks import BlockOutcome, Blocks, BlockView, WaiverView


class UnblockRequest(Struct, forbid_unknown_fields=True):
    """A block: a name or glob with optional versions, or sha256:HEX."""

    rule: str
    hosted: bool = False


class BlockRequest(UnblockRequest, kw_only=True):
    """What to block, and why."""

    reason: str


class UnwaiveRequest(Struct, forbid_unknown_fields=True):
    """A waiver: an index, and a name or glob with optional versions."""

    index: str
    rule: str


class WaiveRequest(UnwaiveRequest):
    """What to waive, why, and for what duration, such as 14d."""

    reason: str
    duration: str = field(name="for")


class BlockList(Struct):
    """The blocks in force."""

    blocks: list[BlockView]


class WaiverList(Struct):
    """The waivers in force."""

    waivers: list[WaiverView]


class Ended(Struct):
    """The rule of the block or waiver that was ended."""

    ended: str


class BlockRoutes:
    """Blocks and waivers."""

    def __init__(self, blocks: Blocks, idle_timeout: float) -> None:
        self._blocks = blocks
        self._idle_timeout = idle_timeout

    def routes(self) -> list[Route]:
        get, post = partial(api_route, "GET"), partial(api_route, "POST")
        # fmt: off
        return [
            get("/-/api/blocks", admin, self.blocks, Operation(
                "list_blocks", "List blocks", BlockList)),
            post("/-/api/block", admin, self.block, Operation(
                "block", "Stop releases on every index", BlockOutcome, BlockRequest)),
            post("/-/api/unblock", admin, self.unblock, Operation(
                "unblock", "End a block", Ended, UnblockRequest)),
            get("/-/api/waivers", admin, self.waivers, Operation(
                "list_waivers", "List waivers", WaiverList)),
            post("/-/api/waive", admin, self.waive, Operation(
                "waive", "Lift policy through one index for a time", WaiverView, WaiveRequest)),
            post("/-/api/unwaive", admin, self.unwaive, Operation(
                "unwaive", "End a waiver early", Ended, UnwaiveRequest)),
        ]
        # fmt: on

    async def blocks(self, context: RequestContext) -> web.StreamResponse:
        return json_response(BlockList(await self._blocks.blocks(context.principal)))

    async def block(self, context: RequestContext) -> web.StreamResponse:
        asked = await json_body(context, BlockRequest, self._idle_timeout)
        made = await self._blocks.block(context.principal, asked.rule, asked.reason, asked.hosted)
        return json_response(made)

    async def unblock(self, context: RequestContext) -> web.StreamResponse:
        asked = await json_body(context, UnblockRequest, self._idle_timeout)
        rule = await self._blocks.unblock(context.principal, asked.rule, asked.hosted)
        return json_response(Ended(rule))

    async def waivers(self, context: RequestContext) -> web.StreamResponse:
        return json_response(WaiverList(await self._blocks.waivers(context.principal)))

    async def waive(self, context: RequestContext) -> web.StreamResponse:
        asked = await json_body(context, WaiveRequest, self._idle_timeout)
        seconds = lifetime_of(asked.duration, "for") or 0
        principal, reason = context.principal, asked.reason
        return json_response(
            await self._blocks.waive(principal, asked.index, asked.rule, seconds, reason)
        )

    async def unwaive(self, context: RequestContext) -> web.StreamResponse:
        asked = await json_body(context, UnwaiveRequest, self._idle_timeout)
        rule = await self._blocks.unwaive(context.principal, asked.index, asked.rule)
        return json_response(Ended(rule))
