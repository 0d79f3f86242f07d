"""The project page, and the changes that its forms make."""

import asyncio
import time
from functools import partial
from typing import NamedTuple, cast
from urllib.parse import urlencode

from aiohttp import web
from packaging.metadata import RawMetadata

from gateway.descriptions import describe_release
from gateway.explain import explain
from gateway.grants import ANONYMOUS, Action, Caller
from gateway.http.forwarding import Forwarding
from gateway.http.routing import exposed_index
from gateway.http.simple import files_folder
from gateway.release_changes import Act
from gateway.releases import Releases
from gateway.web import project as arranging
from gateway.web.pages import address_of
from gateway.web.project import DELETED, FILES_PER_PAGE, RELEASES_PER_PAGE, Release, sliced
from gateway.web.readme import readme_html
from gateway.web.reports import number_in, text_in
from gateway.web.snippets import install_command
from gateway.web.visits import Visit
from gateway.wiring import Gateway
from overlay.lifecycle import RESTORABLE_FOR, Selection
from protocol.cpu import compute
from protocol.errors import Invalid, Unavailable
from protocol.model import File, Lookup
from protocol.names import Name, parse_version
from protocol.simple_render import file_url
from store import overview

DESCRIPTION_PATIENCE = 5.0


class Controls(NamedTuple):
    """The forms worth showing. `Releases` checks each change again when it is sent."""

    verbs: list[str]
    promote_from: str
    promote_to: list[str]


class ProjectPage:
    def __init__(self, gateway: Gateway, forwarding: Forwarding, releases: Releases) -> None:
        self._gateway = gateway
        self._settings = gateway.settings
        self._forwarding = forwarding
        self._releases = releases

    async def show(self, visit: Visit) -> web.Response:
        call, caller = visit.call, visit.sight.caller
        index, project = exposed_index(self._settings, call), call.project
        asked = text_in(call, "version") if "version" in call.request.query else None
        why, found = await explain(self._gateway, caller, index, project)
        writable = self._writable(caller, found, project)
        deleted = await self._gateway.store.db.read(
            overview.deleted_since, writable, project, time.time() - RESTORABLE_FOR
        )
        arrange = partial(arranging.arrange, why, found, deleted, asked)
        view = await compute(len(why.files) + len(deleted), arrange)
        release = view.chosen or Release("", [])
        shelf = number_in(call, "releases") or view.place // RELEASES_PER_PAGE + 1
        files = sliced(release.files, number_in(call, "files") or 1, FILES_PER_PAGE)
        shown = (view.offered[file.filename] for file in files.items if not file.left_out)
        address = address_of(self._gateway, self._forwarding, call, index)
        pin = f"{project}=={release.version}" if parse_version(release.version) else project
        return await visit.page(
            "project",
            200 if found.page or why.files or why.blocked else 404,
            why=why,
            page=found.page,
            release=view.chosen,
            releases=sliced(view.releases, shelf, RELEASES_PER_PAGE),
            omissions=view.omissions,
            files=files,
            urls={file.filename: self._url(visit, index, file) for file in shown},
            install=install_command(address, pin) if view.offered else "",
            neighbours=next(iter(visit.sight.ways_to(index, project)), index),
            controls=self._controls(caller, index, project, release, writable),
            restorable_for=RESTORABLE_FOR,
            may_refresh=bool(found.asked) and caller.may(Action.WRITE, index, project),
            **await self._described(project, list(view.offered.values())),
        )

    async def change(self, visit: Visit) -> web.Response:
        call, caller, form = visit.call, visit.sight.caller, visit.form
        index, project = exposed_index(self._settings, call), call.project
        verb, version = call.params["verb"], form.get("version")
        if verb == "refresh":
            changed = await self._releases.refresh(caller, index, project)
        elif version is None:  # It would mean every release.
            raise Invalid("The form names no version")
        elif verb == "promote":
            selection = Selection(project, version)
            changed = await self._releases.promote(caller, index, form.get("to", ""), selection)
        else:
            selection = Selection(project, version, form.get("file") or None)
            changed = await self._releases.change(
                caller, cast(Act, verb), index, selection, form.get("reason", "")
            )
        query = {"done": verb, "count": len(changed)}
        query |= {} if version is None else {"version": version}
        return visit.go_to(f"-/indexes/{index}/projects/{project}?{urlencode(query)}")

    async def _described(self, project: Name, files: list[File]) -> dict[str, object]:
        """From files that are offered, so nothing that a rule leaves out is ever fetched."""
        metadata: RawMetadata = {}
        is_unavailable = False
        try:
            async with asyncio.timeout(DESCRIPTION_PATIENCE):
                if files:
                    metadata = await describe_release(self._gateway.indexes, project, files)
        except (Unavailable, TimeoutError):
            is_unavailable = True
        kind = metadata.get("description_content_type", "")
        return {
            "metadata": metadata,
            "is_undescribed": is_unavailable,
            "readme": await readme_html(metadata.get("description", ""), kind),
            "dependencies": arranging.dependencies(metadata),
            "links": arranging.links(metadata),
        }

    def _url(self, visit: Visit, index: str, file: File) -> str:
        """File routes take no cookie, so a public file is linked where it needs no token."""
        is_open = self._settings.index[file.layer].exposed and self._gateway.access.may_read(
            ANONYMOUS, file.layer
        )
        through = file.layer if is_open and self._gateway.access.is_guarded(index) else index
        return file_url(files_folder(visit.call.to_root, through, visit.call.project), file)

    def _writable(self, caller: Caller, found: Lookup, project: Name) -> list[str]:
        hosted = (name for name in found.layers if self._settings.index[name].hosted)
        return [name for name in hosted if caller.may(Action.WRITE, name, project)]

    def _controls(
        self, caller: Caller, index: str, project: Name, release: Release, writable: list[str]
    ) -> Controls:
        indexes, listed = self._settings.index, release.listed
        may_write = caller.may(Action.WRITE, index, project)
        mine = [
            file
            for file in listed
            if (file.layer in writable if indexes[file.layer].hosted else may_write)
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
            for name, each in indexes.items()
            if source and each.hosted and name != source and caller.may(Action.WRITE, name, project)
        ]
        return Controls([verb for verb in useful if useful[verb]], source, targets)
