"""The management API's OpenAPI description. Its schemas are those of the types that it uses."""

import re
from functools import cache
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from wheelgate.core import VERSION
from wheelgate.gateway.api import routes
from wheelgate.services.activity import Activity
from wheelgate.services.explain import Explanation
from wheelgate.services.search import Results
from wheelgate.services.status import Status
from wheelgate.services.traffic import PERIODS

Json = dict[str, Any]
_TEXT: Json = {"type": "string"}
_NUMBER: Json = {"type": "integer", "minimum": 1}
_QUERY = {
    "q": _TEXT,
    "index": _TEXT,
    "page": _NUMBER,
    "log": {"enum": ["journal", "audit"]},
    "project": _TEXT,
    "actor": _TEXT,
    "before": _NUMBER,
    "period": {"enum": list(PERIODS)},
}


class Error(Struct):
    error: str


class Operation(NamedTuple):
    name: str
    method: str
    path: str
    summary: str
    answer: type
    body: type[Struct] | None = None
    query: str = ""
    status: int = 200
    is_open: bool = False
    """Whether it can be called with no token, for what anyone may read."""


def _post(verb: str, summary: str, answer: type, body: type[Struct] | None) -> Operation:
    return Operation(
        verb.replace("-", "_"), "post", f"{routes.PROJECT}/{verb}", summary, answer, body
    )


def _report(path: str, summary: str, answer: type, query: str = "") -> Operation:
    name = path.rpartition("/")[2].removesuffix(".json")
    return Operation(name, "get", path, summary, answer, query=query, is_open=True)


_CHANGES = {
    "yank": "Have installers pass over files unless they are pinned",
    "unyank": "Undo a yank",
    "delete": "Delete hosted files; they can be restored unless it is permanent",
    "hide": "Leave files off this index's pages",
    "undelete": "Undo a delete",
    "unhide": "Undo a hide",
    "restore": "Undo a delete or a hide, whichever there was",
}
_TOKENS = "/-/api/tokens"
OPERATIONS = (
    _report("/-/api/search", "Find projects by name and summary", Results, "q index page"),
    _report(f"{routes.PROJECT}/explain", "Which layer answers, and what is left out", Explanation),
    _report(
        "/-/api/activity", "The journal or audit trail", Activity, "log index project actor before"
    ),
    _report("/-/api/status", "Traffic, cache, upstreams and followers", Status, "period"),
    _report("/-/api/openapi.json", "This description", dict),
    *(_post(verb, text, routes.Changed, routes.ChangeRequest) for verb, text in _CHANGES.items()),
    _post(
        "promote", "Copy a release to another hosted index", routes.Changed, routes.PromoteRequest
    ),
    _post("refresh", "Ask the upstream again now", routes.Refreshed, routes.RefreshRequest),
    _post("release-name", "Let later layers answer for a name", routes.Released, None),
    Operation("list_tokens", "get", _TOKENS, "List tokens", routes.TokenList),
    Operation(
        "create_token",
        "post",
        _TOKENS,
        "Make a token",
        routes.NewToken,
        routes.TokenRequest,
        status=201,
    ),
    Operation("revoke_token", "delete", _TOKENS + "/{name}", "Revoke a token", routes.Revoked),
)


@cache
def description() -> Json:
    shapes = [Error, *(shape for each in OPERATIONS for shape in (each.answer, each.body) if shape)]
    references, schemas = msgspec.json.schema_components(
        shapes, ref_template="#/components/schemas/{name}"
    )
    contents = {
        shape: {"content": {"application/json": {"schema": reference}}}
        for shape, reference in zip(shapes, references, strict=True)
    }
    paths: dict[str, Json] = {}
    for each in OPERATIONS:
        paths.setdefault(each.path, {})[each.method] = _operation(each, contents)
    schemes = {scheme: {"type": "http", "scheme": scheme} for scheme in ("bearer", "basic")}
    return {
        "openapi": "3.1.0",
        "info": {"title": "wheelgate management API", "version": VERSION},
        "servers": [{"url": "../.."}],  # From this document, so it holds under any prefix.
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": schemes},
    }


def _operation(operation: Operation, contents: dict[type, Json]) -> Json:
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": _TEXT}
        for name in re.findall(r"\{(\w+)\}", operation.path)
    ]
    in_query = [{"name": n, "in": "query", "schema": _QUERY[n]} for n in operation.query.split()]
    described: Json = {
        "operationId": operation.name,
        "summary": operation.summary,
        "parameters": in_path + in_query,
        "security": [{"bearer": []}, {"basic": []}, *([{}] if operation.is_open else [])],
        "responses": {
            str(operation.status): {"description": "Done", **contents[operation.answer]},
            "default": {"description": "Refused or failed", **contents[Error]},
        },
    }
    if operation.body:
        required = any(field.required for field in msgspec.structs.fields(operation.body))
        described["requestBody"] = {"required": required, **contents[operation.body]}
    return described
