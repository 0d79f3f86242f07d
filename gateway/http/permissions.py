"""The permissions that routes declare. Each raises unless the request may go on.

They are decided before anything is looked up, so a refusal says nothing of what exists. A service
that changes something checks the exact grant again, since commands reach it too.
"""

from collections.abc import Callable

from wheelgate.auth.access import Access
from wheelgate.config.indexes import LOCAL_KINDS
from wheelgate.core.errors import NotFound
from wheelgate.core.grants import Action
from wheelgate.core.model import METADATA
from wheelgate.core.names import possible_projects
from wheelgate.gateway.http.context import RequestContext
from wheelgate.services.visibility import Visibility

Permission = Callable[[Access, RequestContext], None]


def anyone(access: Access, context: RequestContext) -> None:
    """The response holds nothing private."""


def filtered(access: Access, context: RequestContext) -> None:
    """Anyone may ask, and is shown only what they may read."""


def browse(access: Access, context: RequestContext) -> None:
    """Reading some project of the index in the path."""
    _require_exposed(access, context)
    if context.index not in Visibility(access.graph, access, context.principal, "").indexes:
        access.require_read(context.principal, context.index)


def read(access: Access, context: RequestContext) -> None:
    """Reading the project in the path, or with none the whole index."""
    if "index" in context.params:
        _require_exposed(access, context)
    project = context.project if "project" in context.params else None
    access.require_read(context.principal, context.index, project)


def read_named_file(access: Access, context: RequestContext) -> None:
    """Reading the project that a filename most likely belongs to."""
    for project in possible_projects(context.params["filename"].removesuffix(METADATA))[:1]:
        access.require_read(context.principal, context.index, project)


def read_changelog(access: Access, context: RequestContext) -> None:
    """Reading the whole of each hosted and followed index that a changelog call covers."""
    graph = access.graph
    for name in graph.tree(context.index) if context.index else graph:
        if graph[name].kind in LOCAL_KINDS:
            access.require_read(context.principal, name)


def upload(access: Access, context: RequestContext) -> None:
    """Uploading some project: the form has yet to say which."""
    if target := context.index and access.graph.upload_target(context.index):
        context.principal.require_for_any_project(Action.UPLOAD, target)


def change(access: Access, context: RequestContext) -> None:
    """Reading the project in the path, with a token."""
    read(access, context)
    if not context.principal.is_known:
        raise context.principal.refusal(Action.MANAGE, context.index, context.project)


def project_admin(access: Access, context: RequestContext) -> None:
    """Administering the project in the path, in an index that need not be exposed."""
    context.principal.require(Action.ADMIN, context.index, context.project)


def index_admin(access: Access, context: RequestContext) -> None:
    """Administering the whole index in the path, which need not exist."""
    context.principal.require(Action.ADMIN, context.index)


def admin(access: Access, context: RequestContext) -> None:
    context.principal.require(Action.ADMIN, None)


def _require_exposed(access: Access, context: RequestContext) -> None:
    if context.index not in access.graph.exposed:
        raise NotFound("There is no such index")


def own_account(access: Access, context: RequestContext) -> None:
    """Managing tokens: a person's own, or with admin the shared ones."""
    if context.principal.person is None:
        admin(access, context)


def known(access: Access, context: RequestContext) -> None:
    """Any valid credentials."""
    if not context.principal.is_known:
        raise context.principal.refusal(Action.READ, None, None)
