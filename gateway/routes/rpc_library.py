"""Our adaptations of aiohttp-xmlrpc's view. Its private hooks are used nowhere else."""

import logging
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, NamedTuple

from aiohttp import web
from aiohttp_xmlrpc.handler import XMLRPCView
from lxml import etree

from wheelgate.core.cpu import compute
from wheelgate.core.errors import Unavailable
from wheelgate.formats import changelog
from wheelgate.formats.changelog import Fault
from wheelgate.gateway.http.negotiation import takes_gzip
from wheelgate.gateway.http.responses import encode

log = logging.getLogger(__name__)
_INTEGER = re.compile(r"\s*[+-]?[0-9]{1,19}\s*")


class Method(NamedTuple):
    """An XML-RPC method."""

    arity: int
    """How many integers it takes."""
    run: Callable[..., Awaitable[Iterator[bytes]]]


class RpcView(XMLRPCView):  # type: ignore[misc]
    """aiohttp-xmlrpc's view, made to take `i8`, refuse a DTD, hide exceptions and answer fast."""

    def __init__(
        self,
        request: web.BaseRequest,
        body: bytes,
        methods: Mapping[str, Method],
        before_call: Callable[[], Awaitable[None]],
    ) -> None:
        super().__init__(request)
        self._body = body
        self._methods = methods
        self._before_call = before_call

    async def post(self) -> web.Response:
        try:
            pieces = await self._handle()
        except (Fault, Unavailable) as error:
            pieces = self._format_error(error)
        gzip = takes_gzip(self.request)
        headers = {"Content-Type": "text/xml; charset=utf-8", "Cache-Control": "no-store"}
        body = await compute(changelog.PAGE_ROWS, lambda: encode(pieces, gzip))
        return web.Response(
            body=body, headers=headers | ({"Content-Encoding": "gzip"} if gzip else {})
        )

    async def _handle(self) -> Iterator[bytes]:
        name, values = _parts(await self._parse_body(self._body))
        method = self._lookup_method(name)
        if len(values) != method.arity:
            raise Fault(changelog.INVALID_PARAMETERS, f"{name} takes {method.arity} argument(s)")
        arguments = list(map(_integer, values))
        await self._before_call()
        return await method.run(*arguments)

    @staticmethod
    def _parse_xml(xml_string: bytes) -> Any:
        parser = etree.XMLParser(
            resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
        )
        if changelog.has_dtd(xml_string):
            raise Fault(changelog.PARSE_ERROR, "a DTD is not accepted")
        try:
            root: Any = etree.fromstring(xml_string, parser)
        except (etree.XMLSyntaxError, ValueError) as error:
            raise Fault(changelog.PARSE_ERROR, "the body is not well-formed XML") from error
        if root.getroottree().docinfo.doctype:  # In an encoding that the test above cannot read.
            raise Fault(changelog.PARSE_ERROR, "a DTD is not accepted")
        return root

    def _lookup_method(self, method_name: str) -> Method:
        if method_name not in self._methods:
            raise Fault(changelog.UNKNOWN_METHOD, f"the methods are {', '.join(self._methods)}")
        return self._methods[method_name]

    @staticmethod
    def _format_error(exception: Exception) -> Iterator[bytes]:
        if not isinstance(exception, Fault):
            log.error("A changelog call failed: %s", exception)
            exception = Fault(changelog.STORAGE_FAILURE, "server error; try again later")
        return changelog.fault_xml(exception)


def _tags(element: Any) -> list[str]:
    return [child.tag for child in element]


def _parts(root: Any) -> tuple[str, list[Any]]:
    """The method's name, and the `value` element of each argument."""
    if root.tag == "methodCall" and _tags(root) in (["methodName"], ["methodName", "params"]):
        params = list(root[1]) if len(root) > 1 else []
        name = (root[0].text or "").strip()
        if (
            name
            and not len(root[0])
            and all(p.tag == "param" and _tags(p) == ["value"] for p in params)
        ):
            return name, [param[0] for param in params]
    raise Fault(changelog.INVALID_REQUEST, "the body is not an XML-RPC call")


def _integer(value: Any) -> int:
    is_integer = _tags(value) in (["int"], ["i4"], ["i8"]) and not len(value[0])
    if is_integer and _INTEGER.fullmatch(value[0].text or ""):
        number = int(value[0].text)
        if -(2**63) <= number < 2**63:
            return number
    raise Fault(changelog.INVALID_PARAMETERS, "the serial must be an int, i4 or i8")
