"""What a handler is told of its request."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from aiohttp import web

from wheelgate.auth.principals import ANONYMOUS, Principal
from wheelgate.core.errors import Invalid, NotFound
from wheelgate.core.names import NormalizedName, normalise

Kind = Literal["listing", "files", "uploads", "other"]
"""A class of request: its label in the metrics, and its rate limit."""


class Subject(NamedTuple):
    """What a response is about, which decides who may have it."""

    kind: Kind
    index_name: str
    project: NormalizedName | None
    is_guarded: bool


@dataclass(slots=True)
class RequestContext:
    """A request, with who sent it and what its route made of it."""

    request: web.BaseRequest
    path: str
    """Undecoded, without the path prefix and the query."""
    principal: Principal = ANONYMOUS
    kind: Kind = "other"
    params: dict[str, str] = field(default_factory=dict)
    index: str = ""
    """The index that the path names, or else the one that is mounted there."""
    mounted: str = ""
    """The index that the host name stands for, if any."""
    public_files_url: str = ""
    """Under one of `public_names`, where links to files must point."""
    is_guarded: bool = True
    """Whether reading `index` needs a token."""

    @property
    def to_root(self) -> str:
        """A relative link, which survives whatever prefix and scheme a proxy puts in front."""
        return "../" * (self.path.count("/") - 1) or "./"

    @property
    def project(self) -> NormalizedName:
        try:
            return normalise(self.params["project"])
        except Invalid as error:
            raise NotFound(str(error)) from error

    def subject(self, project: NormalizedName | None) -> Subject:
        return Subject(self.kind, self.index, project, self.is_guarded)
