"""Resolving with uv, against a private view of the index.

The view shows each release that a target can use as one pure wheel with only its dependencies.
So uv needs no token, and is never handed an sdist that it could build.
"""

import asyncio
import os
import re
import secrets
import sys
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from wheelgate.airgap.prefetch.source import PrefetchSource
from wheelgate.core.errors import Blocked, Invalid, NotFound, WheelgateError
from wheelgate.core.model import File
from wheelgate.core.names import NormalizedName, file_type, normalise, parse_version, version_of
from wheelgate.formats.requirements import Pin, RequirementSet
from wheelgate.formats.simple_render import JSON
from wheelgate.formats.targets import Target
from wheelgate.upstream.index import NOT_CACHED

RESOLVERS = 4
TIMEOUT = 3600
"""Seconds for one resolution, which may have to download large wheels for their metadata."""


class Unresolvable(WheelgateError):
    """No set of releases meets the requirements."""


def releases(
    project: NormalizedName, files: list[File], target: Target
) -> dict[str, list[list[File]]]:
    """By version, the target's choices of files. A yanked one counts only if there is no other."""
    by_version: dict[str, dict[str, File]] = defaultdict(dict)
    for file in files:
        version = parse_version(version_of(file.filename, project))
        if version and target.runs(file.requires_python):
            by_version[str(version)][file.filename] = file
    found = {}
    for text, named in by_version.items():
        tiers = target.choices(name for name, file in named.items() if not file.yanked)
        if tiers := tiers or target.choices(named):
            found[text] = [[named[name] for name in tier] for tier in tiers]
    return found


class Everywhere(NamedTuple):
    """In place of a target: every platform, and every Python from 3.`minor` on."""

    minor: int


def all_releases(project: NormalizedName, files: list[File]) -> dict[str, list[list[File]]]:
    """By version, the wheels and then the sdists, each with those that are not yanked first."""
    found: dict[str, tuple[list[File], list[File]]] = defaultdict(lambda: ([], []))
    for file in sorted(files, key=lambda file: bool(file.yanked)):
        version, kind = parse_version(version_of(file.filename, project)), file_type(file.filename)
        if version and kind in ("wheel", "sdist"):
            found[str(version)][kind == "sdist"].append(file)
    return {version: list(filter(None, tiers)) for version, tiers in found.items()}


class Resolver:
    """Runs uv, and serves it the private view of the index."""

    def __init__(self, source: PrefetchSource, targets: list[Target]) -> None:
        self.port = 0
        self._source = source
        self._targets: list[Target | Everywhere] = list(targets)
        self._secret = secrets.token_hex(16)
        self._slots = asyncio.Semaphore(RESOLVERS)
        self._reasons: dict[NormalizedName, str] = {}
        self._failures: dict[NormalizedName, str] = {}

    def routes(self) -> list[web.RouteDef]:
        page = f"/{self._secret}/{{target}}/{{project}}/"
        return [web.get(page, self._handle), web.get(page + "{version}/{filename}", self._handle)]

    async def choices(
        self, project: NormalizedName, target: Target | Everywhere
    ) -> dict[str, list[list[File]]]:
        async def work() -> dict[str, list[list[File]]]:
            files = await self._source.files(project)
            if isinstance(target, Everywhere):
                return await asyncio.to_thread(all_releases, project, files)
            return await asyncio.to_thread(releases, project, files, target)

        return await self._source.once(("choices", project, target), work)

    async def resolve(
        self, requirements: list[str], requirement_set: RequirementSet, target: Target | Everywhere
    ) -> list[Pin]:
        """Resolve `requirements` under the constraints of `requirement_set`."""
        if target not in self._targets:
            self._targets.append(target)
        lists = sorted(set(requirements)), requirement_set.constraints
        inputs = tuple("\n".join(_for_uv(each, target)) for each in lists)
        key = "resolve", inputs, requirement_set.prereleases, target
        return await self._source.once(
            key, lambda: self._run(inputs[0], inputs[1], requirement_set.prereleases, target)
        )

    async def _run(
        self, wanted: str, constraints: str, pre: bool, target: Target | Everywhere
    ) -> list[Pin]:
        index = f"http://127.0.0.1:{self.port}/{self._secret}/{self._targets.index(target)}/"
        async with self._slots:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "wanted.txt").write_text(wanted)  # noqa: ASYNC240
                Path(folder, "limits.txt").write_text(constraints)  # noqa: ASYNC240
                code, out, err = await _uv(folder, index, target, pre)
        if code:
            raise Unresolvable(self._explain(err))
        lines = (line.split()[0].partition("==") for line in out.splitlines() if line.strip())
        return [Pin(normalise(name), version) for name, _, version in lines]

    def _explain(self, err: str) -> str:
        words = set(re.findall(r"[a-z0-9][a-z0-9-]*", err))
        if failures := [why for name, why in self._failures.items() if name in words]:
            return "; ".join(failures)
        text = " ".join(re.sub(r"[^\x20-\x7e]", " ", err.partition("hint:")[0]).split())
        text = re.sub(r"^.*?No solution found[^:]*:( cause:)? ", "", text)
        reasons = [why for name, why in self._reasons.items() if name in words]
        return text.replace(self._secret, "") + (f" ({'; '.join(reasons)})" if reasons else "")

    async def _handle(self, request: web.Request) -> web.Response:
        target = self._targets[int(request.match_info["target"])]
        project, version = (
            normalise(request.match_info["project"]),
            request.match_info.get("version"),
        )
        try:
            choices = await self.choices(project, target)
            if version:
                file, is_wanted = choices[version][0][0], isinstance(target, Target)
                requires, python = await self._source.requires(project, file, is_wanted)
                # uv knows only the oldest patch release, so it hears just of what rules out all.
                if isinstance(target, Target) and target.runs(python):
                    python = None
                requires = _for_uv(requires, target)
                return web.Response(text=_metadata(project, version, requires, python))
            await self._note_exclusions(project, bool(choices))
            return web.json_response(_page(project, choices, target), content_type=JSON)
        except WheelgateError as error:
            # Only a definite answer may steer the resolution. uv stops at a 400, with no retry.
            is_definite = isinstance(error, NotFound | Blocked) and not version
            (self._reasons if is_definite else self._failures)[project] = str(error)
            return web.Response(status=404 if is_definite else 400)

    async def _note_exclusions(self, project: NormalizedName, has_choices: bool) -> None:
        rules = {each.rule for each in (await self._source.look_up(project)).excluded}
        if blocks := sorted(rules - {NOT_CACHED})[:3]:
            self._reasons[project] = f"files of {project} are blocked: {', '.join(blocks)}"
        elif not has_choices:
            self._reasons[project] = (
                f"no file of {project} {'that is cached ' if rules else ''}fits"
            )


def _for_uv(requirements: list[str], target: Target | Everywhere) -> list[str]:
    return list(map(target.for_uv, requirements)) if isinstance(target, Target) else requirements


def _page(
    project: NormalizedName, choices: dict[str, list[list[File]]], target: Target | Everywhere
) -> dict[str, object]:
    files = []
    for version, tiers in choices.items():
        name = f"{project.replace('-', '_')}-{version}-py3-none-any.whl"
        entry = {"filename": name, "url": f"{version}/{name}", "hashes": {}, "core-metadata": True}
        if isinstance(target, Everywhere) and (python := tiers[0][0].requires_python):
            entry["requires-python"] = python
        files.append(entry | {"yanked": bool(tiers[0][0].yanked)})
    return {"meta": {"api-version": "1.0"}, "name": project, "files": files}


def _metadata(
    project: NormalizedName, version: str, requires: list[str], python: str | None
) -> str:
    lines = [f"Requires-Dist: {' '.join(each.split())}" for each in requires]
    lines += [f"Requires-Python: {' '.join(python.split())}"] if python else []
    return "\n".join(
        ["Metadata-Version: 2.1", f"Name: {project}", f"Version: {version}", *lines, ""]
    )


async def _uv(
    folder: str, index: str, target: Target | Everywhere, pre: bool
) -> tuple[int | None, str, str]:
    # Imported late: `bundle export` loads this module too, and resolves nothing without --lock.
    from uv import find_uv_bin

    # None of the user's settings: they could name another index, or a proxy.
    env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
    env |= {"HOME": folder, "UV_DEFAULT_INDEX": index, "UV_HTTP_TIMEOUT": str(TIMEOUT)}
    if isinstance(target, Everywhere):
        where = [f"3.{target.minor}", "--universal"]
    else:
        where = [target.versions[0], "--python-platform", target.platform.triple]
    process = await asyncio.create_subprocess_exec(
        *(find_uv_bin(), "pip", "compile", "wanted.txt", "--constraints", "limits.txt"),
        *("--no-build", "--no-config", "--no-python-downloads", "--cache-dir", "cache"),
        *("--no-header", "--no-annotate", "--color", "never", "--python", sys.executable),
        *("--python-version", *where),
        *(("--prerelease", "allow") if pre else ()),
        cwd=folder,
        env=env,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        out, err = await asyncio.wait_for(process.communicate(), TIMEOUT)
    except TimeoutError:
        raise Invalid(f"Resolving for {target} took more than {TIMEOUT} seconds") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    errors = re.sub(r"(?m)^warning:.*", "", err.decode(errors="replace"))
    return process.returncode, out.decode(), errors


@asynccontextmanager
async def open_resolver(source: PrefetchSource, targets: list[Target]) -> AsyncIterator[Resolver]:
    resolver, app = Resolver(source, targets), web.Application()
    app.add_routes(resolver.routes())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        resolver.port = runner.addresses[0][1]
        yield resolver
    finally:
        await runner.cleanup()
