"""The management API's OpenAPI description. Its schemas are those of the types that it uses."""

import re
from typing import Any

import msgspec
from aiohttp import web
from msgspec import Struct

from wheelgate.core import VERSION
from wheelgate.core.event_kinds import KINDS
from wheelgate.gateway.api.base import api_route, json_response
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.routing import Operation, Route
from wheelgate.services.traffic import PERIODS

Json = dict[str, Any]
_OPEN = (permissions.anyone, permissions.filtered, permissions.read)
"""The permissions under which a call may need no token."""
_TEXT: Json = {"type": "string"}
_NUMBER: Json = {"type": "integer", "minimum": 1}
_QUERY: dict[str, Json] = {
    **dict.fromkeys(("page", "start", "before", "revision"), _NUMBER),
    **{name: {"type": "boolean"} for name in ("dry_run", "force")},
    "after": {"type": "integer", "minimum": 0},
    "log": {"enum": ["journal", "audit", "events"]},
    "kind": {"enum": list(KINDS)},
    "token": _TEXT,
    "period": {"enum": list(PERIODS)},
}
"""The parameters that are not just text."""


class Error(Struct):
    """Why a call was refused or failed."""

    error: str


def openapi_route(routes: list[Route]) -> Route:
    """The route that describes these, and itself."""

    async def handle(_: RequestContext) -> web.StreamResponse:
        return json_response(describe([*routes, own]))

    operation = Operation("openapi", "This description", dict)
    own = api_route("GET", "/-/api/openapi[.]json", permissions.anyone, handle, operation)
    return own


def describe(routes: list[Route]) -> Json:
    described = [(route, route.operation) for route in routes if route.operation]
    shapes = [Error, *(x for _, each in described for x in (each.response, each.body) if x)]
    references, schemas = msgspec.json.schema_components(
        shapes, ref_template="#/components/schemas/{name}"
    )
    contents = {
        shape: {"content": {"application/json": {"schema": reference}}}
        for shape, reference in zip(shapes, references, strict=True)
    }
    paths: dict[str, Json] = {}
    for route, operation in described:
        methods = paths.setdefault(route.pattern.replace("[.]", "."), {})
        methods[route.method.lower()] = _operation(route, operation, contents)
    schemes = {scheme: {"type": "http", "scheme": scheme} for scheme in ("bearer", "basic")}
    return {
        "openapi": "3.1.0",
        "info": {"title": "wheelgate management API", "version": VERSION},
        "servers": [{"url": "../.."}],  # From this document, so it holds under any prefix.
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": schemes},
    }


def _operation(route: Route, operation: Operation, contents: dict[type, Json]) -> Json:
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": _TEXT}
        for name in re.findall(r"\{(\w+)\}", route.pattern)
    ]
    in_query = [{"name": n, "in": "query", "schema": _QUERY.get(n, _TEXT)} for n in operation.query]
    described: Json = {
        "operationId": operation.name,
        "summary": operation.summary,
        "parameters": in_path + in_query,
        "security": [{"bearer": []}, {"basic": []}, *([{}] if route.permission in _OPEN else [])],
        "responses": {
            str(operation.status): {"description": "Done", **contents[operation.response]},
            "default": {"description": "Refused or failed", **contents[Error]},
        },
    }
    if operation.body:
        required = any(field.required for field in msgspec.structs.fields(operation.body))
        described["requestBody"] = {"required": required, **contents[operation.body]}
    return described
