"""Every command, and every route that the other scenarios leave out."""

import asyncio
import time
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import closing

from benchmarks.errors import require
from benchmarks.processes import isolated
from benchmarks.servers import Wheelgate
from benchmarks.synthetic import add_builds, add_project
from benchmarks.upstream import Upstream
from benchmarks.width import surface_data as data
from benchmarks.width import surface_routes as routes
from benchmarks.width.lab import Figure, Figures, Lab, scenario
from benchmarks.width.stopwatch import Stopwatch
from wheelgate.auth.logins import read_code
from wheelgate.config.loading import load
from wheelgate.store.store import open_store
from wheelgate.store.tables import sessions

_STAGING = "[index.staging]\nhosted = true\nkeep_prereleases = 5\n"
_THE_REST = """
[index.pypi.policy]
advisories = "{advisories}"
[public_names]
index_host = "{name}"
files_host = "{name}"
cert = "{ca}/gateway.pem"
[sso]
issuer = "{issuer}"
client_id = "wheelgate"
[role.developer]
groups = ["*"]
grants = ["read:main:*"]
"""


class _Surface:
    """One store, and the steps that are taken on it in order."""

    def __init__(self, lab: Lab, upstream: Upstream, files: int) -> None:
        self.watch = Stopwatch(lab.session)
        self._lab, self._upstream, self._files, self._here = lab, upstream, files, lab.scratch
        self._run = self.watch.command
        self._admin: dict[str, str] = {}
        self._remote: dict[str, str] = {}
        rest = _THE_REST.format(
            advisories=data.write_advisories(lab.scratch / "osv.json", files),
            name=routes.PUBLIC_NAME,
            ca=lab.scratch / "ca",
            issuer=upstream.origin,
        )
        self.server = lab.configure(upstream, tables=_STAGING + rest)
        self._far = self._another()
        local = 'hosted = true\nquota = "1GiB"\naliases = ["/old/"]'
        self.server.config.write_text(
            self.server.config.read_text().replace("hosted = true", local, 1)
        )

    def _another(self) -> Wheelgate:
        return self._lab.configure(self._upstream, tables=_STAGING)

    async def _write(self, work, *arguments: object) -> None:
        with closing(open_store(load(self.server.config, environ={}))) as store:
            await store.db.write(work, *arguments)

    async def filling(self) -> Figures:
        run, server, here, files = self._run, self.server, self._here, self._files
        yield await run({}, f"ca create {here}/ca --index-host {routes.PUBLIC_NAME}")
        wheels = data.wheelhouse(here / "wheels", data.releases(files))
        yield await run(server, f"import local {wheels}", expect=f"Added {files} files")
        yield await run(server, f"import local {wheels}", "again", f"{files} were there")
        export = f"export local {here}/tree"
        yield await run(server, export, expect=f"{files} were added")
        yield await run(server, export, "no change", "0 were added")
        ten = data.wheelhouse(here / "ten", [(f"narrow-{n}", "2.0") for n in range(10)])
        await server.command("import", "local", ten)
        yield await run(server, export, "ten changes", "10 were added")
        await self._write(data.seed, files)
        yield await run(server, "token create admin --grant admin")
        token = self.watch.printed.strip()
        self._admin = {"Authorization": f"Bearer {token}"}
        self._remote = {"WHEELGATE_URL": server.origin, "WHEELGATE_TOKEN": token}
        await server.start()
        yield self.watch.figure("serve", server.startup_seconds)
        await server.daemon.settle()

    async def copying(self) -> Figures:
        run, here, origin, files = self._run, self._here, self.server.origin, self._files + 10
        follower, seeded, moved = self._another(), self._another(), self._another()
        follower.config.write_text(f'[index.local]\nfollow = "{origin}/local"')
        yield await run(follower, "mirror sync local --dry-run", expect=f"add {files} files")
        yield await run(follower, "mirror sync local", expect=f"added {files} files")
        yield await run(follower, "gc")
        (here / "key.pem").write_bytes((await self._lab.get(f"{origin}/serverkey")).body)
        verify = f"mirror verify {origin}/local/ --key {here}/key.pem"
        yield await run(self.server, verify, expect=f"{files} files are right")
        yield await run(moved, f"import local {origin}/local/simple/", "of a URL", "; 0 differ")
        yield await run(seeded, f"import pypi {here}/tree --seed", expect=f"Added {files} files")
        yield await run(seeded, "purge wide")

    async def crossing_a_gap(self, needed: list[str]) -> Figures:
        run, server, here = self._run, self.server, self._here
        (project := here / "project").mkdir()
        (project / "pyproject.toml").write_text(
            '[build-system]\nrequires = ["builder"]\n'
            f'[project]\nname = "shop"\nversion = "1"\ndependencies = {["public", *needed]}'
        )
        (here / "keep.txt").write_text("public==1.0")
        cache = self._another()  # Or every later copy of the store would be twice the size.
        for line in (
            *(f"prefetch {project}", f"prefetch {project} --universal"),
            *("unpin --all", f"gc --keep {here}/keep.txt"),
        ):
            yield await run(cache, line)
        await server.command("prefetch", here / "keep.txt")
        key, bundle, far = here / "transfer", here / "all.tar", self._far
        await server.command("key", "create", here / "second")
        export, trust = f"bundle export {bundle} --key {key}.key", f"--trust {key}.pub"
        for where, line, note in (
            (server, f"key create {key}", ""),
            (server, export, ""),
            (far, f"bundle show {bundle} --format cyclonedx", ""),
            (far, f"bundle sign {bundle} --key {here}/second.key", ""),
            (far, f"bundle verify {bundle} {trust}", ""),
            (far, f"bundle import {bundle} {trust}", ""),
            (far, "bundle status", ""),
            (server, f"backup create {here}/backup", ""),
            (server, f"backup create {here}/backup", "again"),
            (self._another(), f"backup restore {here}/backup", ""),
            (server, "check", ""),
        ):
            yield await run(where, line, note)

    async def requests(self) -> Figures:
        lab, watch, server, admin = self._lab, self.watch, self.server, self._admin
        for figures in (
            routes.reads(lab, watch, server, admin),
            routes.through_the_tunnel(watch, server, self._here / "ca/ca.pem"),
            routes.calls(watch, server, admin, self._files),
        ):
            async for figure in figures:
                yield figure
        yield await routes.upload_under_a_quota(lab, server, admin)

    async def _login(self, home: dict[str, str]) -> Figure:
        """Approved at once, so that it waits for one poll."""
        started, server = time.perf_counter(), self.server
        words = server.bin / "wheelgate", "login", server.origin, "--no-browser"
        process = await asyncio.create_subprocess_exec(
            *words, env=isolated(**home), stdout=DEVNULL, stderr=PIPE
        )
        try:
            code = (await process.stderr.readline()).decode().partition("the code ")[2]
            key, expires = f"login {read_code(code.strip())}", time.time() + 60
            await self._write(sessions.add, sessions.Session(key, "person-0", True, expires))
            _, problem = await asyncio.wait_for(process.communicate(), 20)
        finally:
            if process.returncode is None:
                process.kill()
        require(process.returncode == 0, f"login failed: {problem!r}")
        return self.watch.figure("login", time.perf_counter() - started)

    async def from_another_machine(self) -> Figures:
        home, origin = {"HOME": str(self._here)}, self.server.origin
        yield await self._login(home)
        yield await self._run(home, f"logout {origin}")
        yield await self._run(home, "completion bash")

    async def changing(self) -> Figures:
        """Mostly through the server: the work is the same, and a local start would hide it."""
        run, server, here = self._run, self.server, self._here
        verbs = "yank", "unyank", "delete", "undelete"
        for verb in verbs[:2]:
            yield await run(server, f"{verb} local wide")
        for line in (
            *(f"{verb} local wide" for verb in verbs),
            *("hide main public", "explain main public", "unhide main public"),
            *("restore local narrow-4", "refresh pypi public"),
            *("promote local staging wide 1.0", "prune staging", "who wide", "report"),
            *("block wide --reason Bad --hosted", "unblock wide --hosted"),
            *("waive main public --for 1d --reason Urgent", "unwaive main public"),
            *("exposures", "exposures --dismiss-all"),
            *("user list", "user disable person-2", "user enable person-2"),
            *("delete local wide --permanent", "release-name local wide"),
        ):
            yield await run(self._remote, line, "remote")
        key = here / "transfer"
        since = f"bundle export {here}/next.tar --key {key}.key --since {here}/all.tar"
        yield await run(server, since)
        load = f"bundle import {here}/next.tar --trust {key}.pub"
        yield await run(self._far, load, "of those changes")
        for line in (
            *("misses", "mirror rollover", "token list"),
            *("token create spare --grant read:main:*", "token rotate spare", "token revoke spare"),
        ):
            yield await run(self._remote, line, "remote")
        yield await run(server, "config check")

    async def applied_settings(self) -> Figures:
        node, file = self._another(), self._here / "indexes.toml"
        node.config.write_text('data_dir = "data"')
        document = data.indexes_document(self._upstream.simple, self._files // 25)
        file.write_text(document)
        yield await self._run(node, f"apply {file}", expect="Applied revision 1")
        admin = await node.credentials("admin")
        await node.start()
        yield self.watch.figure("serve", node.startup_seconds, "with applied settings")
        for line, body in (
            ("PUT /-/api/indexes/more", {"settings": {"hosted": True}}),
            ("/-/api/indexes/more", None),
            ("DELETE /-/api/indexes/more", None),
            ("POST /-/api/settings/apply", {"document": f"{document}[index.new]\nhosted = true"}),
            ("POST /-/api/settings/rollback", {"revision": 2}),
            *((path, None) for path in ("/-/api/settings", "/-/api/settings/history")),
            *((path, None) for path in ("/-/settings", "/?applied")),
        ):
            yield await self.watch.request(node.origin, admin, line, body)
        for line in ("settings show", "settings history", "settings rollback 1"):
            yield await self._run(node, line)


@scenario(500, "hosted files, and as many on a cached page")
async def every_route_and_command(lab: Lab, files: int) -> Figures:
    catalog, needed = lab.catalog(), [f"needed-{number}" for number in range(files // 20)]
    add_project(catalog, "public", files)
    add_project(catalog, "builder")
    for project in needed:
        add_builds(catalog, project, 20)
    surface = _Surface(lab, await lab.upstream(catalog), files)
    for figures in (
        surface.filling(),
        surface.copying(),
        surface.crossing_a_gap(needed),
        surface.requests(),
        surface.from_another_machine(),
        surface.changing(),
        surface.applied_settings(),
    ):
        async for figure in figures:
            yield figure
    openapi = await lab.get(f"{surface.server.origin}/-/api/openapi.json")
    surface.watch.require_all(openapi.json())
