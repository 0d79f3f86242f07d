"""From a query string to a report, the same for a page and for the API."""

import re

from gateway.grants import Caller
from gateway.http.routing import Call
from gateway.usage import Usage
from gateway.web.activity import Activity, activity
from gateway.web.search import Results, search
from gateway.web.sight import Sight
from gateway.web.status import Status, status
from gateway.wiring import Gateway
from protocol.errors import Invalid
from protocol.names import fold, printable
from store.activity import Filter

MAX_TEXT = 300


def text_in(call: Call, name: str) -> str:
    text = printable(call.request.query.get(name, "")).strip()
    if len(text) > MAX_TEXT:
        raise Invalid(f"{name} is longer than {MAX_TEXT} characters")
    return text


def number_in(call: Call, name: str) -> int | None:
    text = text_in(call, name)
    if text and not re.fullmatch(r"[1-9][0-9]{0,17}", text):
        raise Invalid(f"{name} must be a whole number, from 1")
    return int(text) if text else None


class Reports:
    def __init__(self, gateway: Gateway, usage: Usage) -> None:
        self._gateway = gateway
        self._usage = usage

    def sight(self, call: Call, caller: Caller) -> Sight:
        return Sight(self._gateway.settings, self._gateway.access, caller, call.index)

    async def search(self, call: Call, sight: Sight) -> Results:
        index = call.params.get("index") or text_in(call, "index")
        page = number_in(call, "page") or 1
        return await search(self._gateway, sight, text_in(call, "q"), index, page)

    async def activity(self, call: Call, sight: Sight) -> Activity:
        index, project, actor = (text_in(call, name) for name in ("index", "project", "actor"))
        wanted = Filter(index, fold(project), actor, number_in(call, "before"))
        return await activity(self._gateway, sight, text_in(call, "log"), wanted)

    async def status(self, call: Call, sight: Sight) -> Status:
        return await status(self._gateway, self._usage, sight, text_in(call, "period"))
