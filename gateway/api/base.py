"""What every call of the management API shares."""

from typing import TypeVar

import msgspec
from aiohttp import web

from wheelgate.core.errors import Invalid
from wheelgate.core.units import KIB, Size
from wheelgate.gateway.http.bodies import small_body
from wheelgate.gateway.http.context import Kind, RequestContext
from wheelgate.gateway.http.permissions import Permission
from wheelgate.gateway.http.routing import At, Handler, Operation, Route

T = TypeVar("T")

MAX_BODY = Size(64 * KIB)


def json_response(value: object, status: int = 200) -> web.Response:
    headers = {"Cache-Control": "no-store", "Content-Type": "application/json"}
    return web.Response(status=status, body=msgspec.json.encode(value), headers=headers)


async def json_body(
    context: RequestContext, shape: type[T], idle_timeout: float, limit: Size = MAX_BODY
) -> T:
    body = await small_body(context.request, limit, idle_timeout)
    try:
        return msgspec.json.decode(body.strip() or b"{}", type=shape)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The body is not what this takes: {error}") from error


def api_route(
    method: str, path: str, permission: Permission, handler: Handler, operation: Operation
) -> Route:
    is_listing = operation.name in ("search", "explain")
    kind: Kind = "listing" if is_listing else "other"
    return Route(method, path, At.ROOT, permission, handler, kind, operation)
