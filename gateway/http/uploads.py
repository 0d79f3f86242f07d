"""The upload API that twine, uv and Poetry speak."""

from aiohttp import web

from config.settings import Settings
from gateway.grants import Action
from gateway.http.forms import UploadForm
from gateway.http.routing import At, Call, Route
from overlay.distributions import check_form
from overlay.publishing import publish
from protocol.errors import DiskFull, Invalid, NotAllowed
from protocol.names import normalise
from store import eviction
from store.store import Store


class UploadRoutes:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/?", At.INDEX, self.upload, "uploads"),
            Route("POST", "/legacy/?", At.INDEX | At.MOUNT, self.upload, "uploads"),
            # The changelog's paths, where a fault would look like success to an uploader.
            Route(
                "POST",
                "/(pypi/?|RPC2)",
                At.INDEX | At.MOUNT | At.ROOT,
                self.upload,
                "uploads",
                True,
            ),
        ]

    async def upload(self, call: Call) -> web.StreamResponse:
        index, limit = self._target(call.index), self._settings.max_upload_size
        call.caller.require_some(Action.WRITE, index)
        UploadForm.check_length(call.request, limit)
        if not await eviction.make_room(self._store, call.request.content_length or 0):
            raise DiskFull("The disk is too full to take this upload")

        def check_early(form: UploadForm) -> None:
            if "name" in form.fields:
                call.caller.require(Action.WRITE, index, normalise(form.fields["name"]))

        with self._store.scratch.new() as target:
            form = UploadForm(target, limit, check_early)
            await form.read(call.request, self._settings.idle_timeout)
            if form.fields.get(":action", "file_upload") != "file_upload":
                raise Invalid("The only :action is file_upload")
            if "name" not in form.fields or not form.filename:
                raise Invalid("The form needs a `name`, and a file as `content`")
            project = normalise(form.fields["name"])
            call.caller.require(Action.WRITE, index, project)
            check_form(form.fields, project, form.filename, form.digests)
            is_new = await publish(
                self._store,
                call.caller.name,
                index,
                project,
                form.filename,
                target.path,
                form.digests,
                requires_python=form.fields.get("requires_python"),
            )
        return web.Response(text="Stored\n" if is_new else "Already stored\n")

    def _target(self, index: str) -> str:
        settings = self._settings
        if index and (target := settings.upload_target(index)):
            return target
        urls = [
            f"/{name}/"
            for name, each in settings.index.items()
            if each.exposed and settings.upload_target(name)
        ]
        problem = f"{index} takes no uploads, as it has no hosted layer"
        problem = problem if index else "There is no default index"
        raise NotAllowed(f"{problem}; upload to {' or '.join(urls[:10])}" if urls else problem)
