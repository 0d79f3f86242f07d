"""The upload API that twine, uv and Poetry speak."""

from aiohttp import web

from wheelgate.config.settings import Settings
from wheelgate.core.errors import DiskFull, Invalid, NotAllowed
from wheelgate.core.grants import Action
from wheelgate.core.names import normalise
from wheelgate.gateway.http import permissions
from wheelgate.gateway.http.context import RequestContext
from wheelgate.gateway.http.routing import At, Route
from wheelgate.store.blobs import eviction
from wheelgate.store.store import Store


class UploadRoutes:
    """Uploads to a hosted index, or to an overlay that has one."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/?", At.INDEX, permissions.upload, self.upload, "uploads"),
            Route(
                "POST", "/legacy/?", At.INDEX | At.MOUNT, permissions.upload, self.upload, "uploads"
            ),
            # The changelog's paths, where a fault would look like success to an uploader.
            Route(
                "POST",
                "/(pypi/?|RPC2)",
                At.INDEX | At.MOUNT | At.ROOT,
                permissions.upload,
                self.upload,
                "uploads",
                only_forms=True,
            ),
        ]

    async def upload(self, context: RequestContext) -> web.StreamResponse:
        # Imported late: a server that is only a cache need not hold these.
        from wheelgate.gateway.http.forms import UploadForm
        from wheelgate.hosted.distributions import check_form
        from wheelgate.hosted.quotas import quota_of
        from wheelgate.hosted.upload import publish

        index, limit = self._target(context.index), self._settings.max_upload_size
        UploadForm.check_length(context.request, limit)
        if not await eviction.make_room(self._store, context.request.content_length or 0):
            raise DiskFull("The disk is too full to take this upload")

        def check_early(form: UploadForm) -> None:
            if "name" in form.fields:
                context.principal.require(Action.UPLOAD, index, normalise(form.fields["name"]))

        with self._store.temp_dir.new() as target:
            form = UploadForm(target, limit, check_early)
            await form.read(context.request, self._settings.idle_timeout)
            if form.fields.get(":action", "file_upload") != "file_upload":
                raise Invalid("The only :action is file_upload")
            if "name" not in form.fields or not form.filename:
                raise Invalid("The form needs a `name`, and a file as `content`")
            project = normalise(form.fields["name"])
            context.principal.require(Action.UPLOAD, index, project)
            check_form(form.fields, project, form.filename, form.digests)
            is_new = await publish(
                self._store,
                context.principal.actor,
                index,
                project,
                form.filename,
                target.path,
                form.digests,
                requires_python=form.fields.get("requires_python"),
                through=context.index,
                attestations=form.attestations,
                quota=quota_of(self._settings.graph, index),
            )
        return web.Response(text="Stored\n" if is_new else "Already stored\n")

    def _target(self, index: str) -> str:
        settings = self._settings
        if index and (target := settings.graph.upload_target(index)):
            return target
        urls = [
            f"/{name}/"
            for name, each in settings.index.items()
            if each.exposed and settings.graph.upload_target(name)
        ]
        problem = f"{index} takes no uploads, as it has no hosted layer"
        problem = problem if index else "There is no default index"
        raise NotAllowed(f"{problem}; upload to {' or '.join(urls[:10])}" if urls else problem)
