"""The project page, and the changes that its forms make."""

import asyncio
import time
from functools import partial
from typing import cast
from urllib.parse import urlencode

from aiohttp import web
from packaging.metadata import RawMetadata

from wheelgate.auth.access import Access
from wheelgate.auth.principals import ANONYMOUS, Principal
from wheelgate.core.cpu import compute
from wheelgate.core.errors import Invalid, Unavailable
from wheelgate.core.grants import Action
from wheelgate.core.model import File, Lookup
from wheelgate.core.names import NormalizedName, parse_version, same_version
from wheelgate.core.times import iso
from wheelgate.formats.simple_render import file_url
from wheelgate.gateway.http.forwarding import Forwarding
from wheelgate.gateway.http.reports import number_in, text_in
from wheelgate.gateway.routes.simple import files_folder
from wheelgate.gateway.web import project_view
from wheelgate.gateway.web.page_context import PageContext
from wheelgate.gateway.web.pages import address_of
from wheelgate.gateway.web.project_controls import controls
from wheelgate.gateway.web.project_view import (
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
from wheelgate.services.explain import Explainer, Explanation
from wheelgate.services.release_changes import Act
from wheelgate.services.releases import Releases
from wheelgate.services.vulnerabilities import known
from wheelgate.store.db.database import Database
from wheelgate.store.tables import hosted, overview

DESCRIPTION_TIMEOUT = 5.0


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
        why, found = await self._explainer.explain(
            principal, index, project, with_vulnerabilities=False
        )
        writable = self._writable(principal, found, project)
        deleted = await self._db.read(
            overview.deleted_since, writable, project, time.time() - RESTORABLE_FOR
        )
        arrange = partial(project_view.arrange, why, found, deleted, asked)
        view = await compute(len(why.files) + len(deleted), arrange)
        release = view.chosen or Release("", [])
        releases_page = number_in(context, "releases") or view.place // RELEASES_PER_PAGE + 1
        part = text_in(context, "name").lower()
        matching = [file for file in release.files if part in file.filename.lower()]
        files = sliced(matching, number_in(context, "files") or 1, FILES_PER_PAGE)
        shown = (view.offered[file.filename] for file in files.items if not file.left_out)
        is_waived = bool((await self._indexes.rules.get()).waivers(index, project))
        address = address_of(self._access, self._forwarding, context, index)
        pin = f"{project}=={release.version}" if parse_version(release.version) else project
        flaws = await known(self._indexes, index, project, [release.version])
        # A release of a namesake in another layer is not what the index's advisories describe.
        is_own = any(file.layer in found.layers or not found.layers for file in release.files)
        return await context.render(
            "project",
            200 if (found.page or why.files or why.blocked) and not view.is_missing else 404,
            missing=await self._why_missing(why, asked or "") if view.is_missing else "",
            why=why,
            page=found.page,
            release=view.chosen,
            releases=sliced(view.releases, releases_page, RELEASES_PER_PAGE),
            vulnerabilities=flaws[release.version] if flaws and is_own else None,
            omissions=view.omissions,
            files=files,
            urls={file.filename: self._url(context, index, file, is_waived) for file in shown},
            install=install_command(address, pin) if view.offered else "",
            neighbours=next(iter(context.visibility.readable_indexes(index, project)), index),
            controls=await self._db.read(
                controls, self._graph, principal, index, project, release, writable
            ),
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
        query = {"done": verb, "count": len(changed)} | ({"to": form["to"]} if "to" in form else {})
        query |= {} if version is None else {"version": version}
        return context.redirect(f"-/indexes/{index}/projects/{project}?{urlencode(query)}")

    async def _why_missing(self, why: Explanation, version: str) -> str:
        owners = [layer for layer in why.layers if layer.answers]
        for layer in owners:
            for row in await self._db.read(hosted.files, layer.name, why.project):
                if row.deleted_at and same_version(row.version, version):
                    return f"It was deleted from {layer.name} on {iso(row.deleted_at)[:10]}."
        passed_over = [layer.name for layer in why.layers if layer.note.startswith("shadowed")]
        if owners and passed_over:
            return (
                f"{owners[0].name} owns the name, so no release of a namesake in "
                f"{' or '.join(passed_over)} is offered."
            )
        return "None of its layers has it."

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

    def _url(self, context: PageContext, index: str, file: File, is_waived: bool) -> str:
        """A public file is linked where it needs no token, so that its link can be passed on.

        But a waiver holds only through its own index.
        """
        is_open = self._graph[file.layer].exposed and self._access.may_read(ANONYMOUS, file.layer)
        through = (
            file.layer if is_open and self._access.is_guarded(index) and not is_waived else index
        )
        return file_url(files_folder(context.to_root, through, context.project), file)

    def _writable(self, principal: Principal, found: Lookup, project: NormalizedName) -> list[str]:
        layers = (name for name in found.layers if self._graph[name].kind == "hosted")
        return [name for name in layers if principal.may(Action.MANAGE, name, project)]
