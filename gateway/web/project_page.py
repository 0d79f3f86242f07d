"""The project page, and the changes that its forms make."""

import asyncio
import time
from functools import partial
from typing import NamedTuple, cast
from urllib.parse import urlencode

from aiohttp import web
from packaging.metadata import RawMetadata

from wheelgate.auth.access import Access
from wheelgate.auth.principals import ANONYMOUS, Principal
from wheelgate.core.cpu import compute
from wheelgate.core.errors import Invalid, Unavailable
from wheelgate.core.grants import Action
from wheelgate.core.model import File, Lookup
from wheelgate.core.names import NormalizedName, parse_version
from wheelgate.formats.simple_render import file_url
from wheelgate.gateway.http.forwarding import Forwarding
from wheelgate.gateway.http.reports import number_in, text_in
from wheelgate.gateway.routes.simple import files_folder
from wheelgate.gateway.web import project_view
from wheelgate.gateway.web.page_context import PageContext
from wheelgate.gateway.web.pages import address_of
from wheelgate.gateway.web.project_view import (
    DELETED,
    FILES_PER_PAGE,
    RELEASES_PER_PAGE,
    Release,
)
from wheelgate.gateway.web.readme import readme_html
from wheelgate.gateway.web.slices import sliced
from wheelgate.gateway.web.snippets import install_command
from wheelgate.hosted.lifecycle import RESTORABLE_FOR, Selection
from wheelgate.overlay.registry import Indexes
from wheelgate.services.descriptions import describe_release
from wheelgate.services.explain import Explainer
from wheelgate.services.release_changes import Act
from wheelgate.services.releases import Releases
from wheelgate.store.db.database import Database
from wheelgate.store.tables import overview

DESCRIPTION_TIMEOUT = 5.0


class Controls(NamedTuple):
    """The forms worth showing. `Releases` checks each change again when it is sent."""

    verbs: list[str]
    promote_from: str
    promote_to: list[str]


class ProjectPage:
    """Shows a project, and takes the forms that change it."""

    def __init__(
        self,
        db: Database,
        indexes: Indexes,
        access: Access,
        forwarding: Forwarding,
        explainer: Explainer,
        releases: Releases,
    ) -> None:
        self._db = db
        self._indexes = indexes
        self._graph = indexes.graph
        self._access = access
        self._forwarding = forwarding
        self._explainer = explainer
        self._releases = releases

    async def show(self, context: PageContext) -> web.Response:
        principal = context.principal
        index, project = context.index, context.project
        asked = text_in(context, "version") if "version" in context.request.query else None
        why, found = await self._explainer.explain(principal, index, project)
        writable = self._writable(principal, found, project)
        deleted = await self._db.read(
            overview.deleted_since, writable, project, time.time() - RESTORABLE_FOR
        )
        arrange = partial(project_view.arrange, why, found, deleted, asked)
        view = await compute(len(why.files) + len(deleted), arrange)
        release = view.chosen or Release("", [])
        releases_page = number_in(context, "releases") or view.place // RELEASES_PER_PAGE + 1
        files = sliced(release.files, number_in(context, "files") or 1, FILES_PER_PAGE)
        shown = (view.offered[file.filename] for file in files.items if not file.left_out)
        address = address_of(self._access, self._forwarding, context, index)
        pin = f"{project}=={release.version}" if parse_version(release.version) else project
        return await context.render(
            "project",
            200 if found.page or why.files or why.blocked else 404,
            why=why,
            page=found.page,
            release=view.chosen,
            releases=sliced(view.releases, releases_page, RELEASES_PER_PAGE),
            omissions=view.omissions,
            files=files,
            urls={file.filename: self._url(context, index, file) for file in shown},
            install=install_command(address, pin) if view.offered else "",
            neighbours=next(iter(context.visibility.readable_indexes(index, project)), index),
            controls=self._controls(principal, index, project, release, writable),
            restorable_for=RESTORABLE_FOR,
            may_refresh=bool(found.asked) and principal.may(Action.MANAGE, index, project),
            **await self._described(project, list(view.offered.values())),
        )

    async def change(self, context: PageContext) -> web.Response:
        principal, form = context.principal, context.form
        index, project = context.index, context.project
        verb, version = context.params["verb"], form.get("version")
        if verb == "refresh":
            changed = await self._releases.refresh(principal, index, project)
        elif version is None:  # It would mean every release.
            raise Invalid("The form names no version")
        elif verb == "promote":
            selection = Selection(project, version)
            changed = await self._releases.promote(principal, index, form.get("to", ""), selection)
        else:
            selection = Selection(project, version, form.get("file") or None)
            changed = await self._releases.change(
                principal, cast(Act, verb), index, selection, form.get("reason", "")
            )
        query = {"done": verb, "count": len(changed)}
        query |= {} if version is None else {"version": version}
        return context.redirect(f"-/indexes/{index}/projects/{project}?{urlencode(query)}")

    async def _described(self, project: NormalizedName, files: list[File]) -> dict[str, object]:
        """From files that are offered, so nothing that a rule leaves out is ever fetched."""
        metadata: RawMetadata = {}
        is_unavailable = False
        try:
            async with asyncio.timeout(DESCRIPTION_TIMEOUT):
                if files:
                    metadata = await describe_release(self._indexes, project, files)
        except (Unavailable, TimeoutError):
            is_unavailable = True
        kind = metadata.get("description_content_type", "")
        return {
            "metadata": metadata,
            "is_undescribed": is_unavailable,
            "readme": await readme_html(metadata.get("description", ""), kind),
            "dependencies": project_view.dependencies(metadata),
            "links": project_view.links(metadata),
        }

    def _url(self, context: PageContext, index: str, file: File) -> str:
        """File routes take no cookie, so a public file is linked where it needs no token."""
        is_open = self._graph[file.layer].exposed and self._access.may_read(ANONYMOUS, file.layer)
        through = file.layer if is_open and self._access.is_guarded(index) else index
        return file_url(files_folder(context.to_root, through, context.project), file)

    def _writable(self, principal: Principal, found: Lookup, project: NormalizedName) -> list[str]:
        hosted = (name for name in found.layers if self._graph[name].kind == "hosted")
        return [name for name in hosted if principal.may(Action.MANAGE, name, project)]

    def _controls(
        self,
        principal: Principal,
        index: str,
        project: NormalizedName,
        release: Release,
        writable: list[str],
    ) -> Controls:
        indexes, listed = self._graph, release.listed
        may_write = principal.may(Action.MANAGE, index, project)
        mine = [
            file
            for file in listed
            if (file.layer in writable if indexes[file.layer].kind == "hosted" else may_write)
        ]
        rules = {file.left_out for file in release.files}
        useful = {
            "yank": any(not file.yanked for file in mine),
            "unyank": any(file.yanked for file in mine),
            "hide": may_write and bool(listed),
            "unhide": may_write and f"hidden in {index}" in rules,
            "undelete": DELETED in rules,
            "delete": any(f.layer in writable and f.left_out != DELETED for f in release.files),
        }
        sources = (file.layer for file in listed if indexes[file.layer].kind != "cached")
        source = next((name for name in sources if indexes[name].exposed), "")
        targets = [
            name
            for name in indexes
            if source
            and indexes[name].kind == "hosted"
            and name != source
            and principal.may(Action.PROMOTE, name, project)
        ]
        return Controls([verb for verb in useful if useful[verb]], source, targets)
