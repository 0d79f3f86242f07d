"""Every command and every route that the other scenarios leave out, on one store."""

import json
import time
import xmlrpc.client
from pathlib import Path

from benchmarks.client import FILE, HTML_PAGE, JSON_PAGE, fetch
from benchmarks.errors import require
from benchmarks.servers import Wheelgate
from benchmarks.synthetic import add_project, wheel_bytes, wheel_name
from benchmarks.width.lab import Figure, Figures, Lab, scenario, took

_TABLES = "[index.staging]\nhosted = true\nkeep_prereleases = 5"
_PAGE, _API = "/-/indexes/main/projects", "/-/api/indexes/local/projects/wide"
_WHEEL = wheel_name("wide", "1.0")


def _wheelhouse(folder: Path, files: int) -> Path:
    """Half of the files are one project's, and each of the rest is a project."""
    folder.mkdir()
    for number in range(files // 2):
        for project, version in (("wide", f"1.{number}"), (f"narrow-{number}", "1.0")):
            (folder / wheel_name(project, version)).write_bytes(wheel_bytes(project, version, 1000))
    return folder


async def _command(server: Wheelgate, line: str, label: str = "", expect: str = "") -> Figure:
    started, words = time.perf_counter(), line.split()
    printed = await server.command(*words)
    require(expect in printed, f"`{line}` printed {printed[:200]!r}")
    return Figure(f"`{label or words[0]}`", (time.perf_counter() - started) * 1000, "ms")


async def _routes(lab: Lab, server: Wheelgate) -> Figures:
    token = (await server.command("token", "create", "admin", "--grant", "admin")).strip()
    admin, day = {"Authorization": f"Bearer {token}"}, time.strftime("%Y-%m-%d", time.gmtime())
    for path in (
        *("/local/simple/", "/local/simple/wide/", "/local/pypi/wide/json"),
        *("/local/pypi/wide/1.0/json", f"/packages/local/wide/-/{_WHEEL}"),
        *(f"/packages/local/wide/-/{_WHEEL}.metadata", f"/packages/local/wide/?file={_WHEEL}"),
        *("/serverkey", "/local/serversig/wide", "/local/last-modified", "/mirrors"),
        *("/local-stats", f"/local-stats/days/{day}.bz2", f"/stats/months/{day[:7]}.bz2"),
        *("/-/ready", "/-/metrics", "/", "/-/search?q=narrow", "/-/activity", "/-/operations"),
        *("/-/indexes/local", f"{_PAGE}/wide", f"{_PAGE}/public", "/-/sign-in", "/-/tokens"),
        *("/-/api/status", "/-/api/activity", "/-/api/search?q=narrow", "/-/api/tokens"),
        *("/-/api/openapi.json", f"{_API}/explain"),
    ):
        label = path.replace(_WHEEL, "F").replace(day, "D").replace(day[:7], "M")
        yield took(f"`{label}`", await lab.get(server.origin + path, HTML_PAGE | admin))
    for method in ("changelog_last_serial", "list_packages_with_serial"):
        call = xmlrpc.client.dumps((), method).encode()
        answer = await fetch(lab.session, f"{server.origin}/local/pypi", FILE, post=call)
        require(xmlrpc.client.loads(answer.body)[0][0], f"{method} gave nothing")
        yield took(f"`{method}`", answer)
    for verb, body in (
        ("yank", {}),
        ("unyank", {}),
        ("promote", {"to": "staging", "version": "1.1"}),
    ):
        headers = JSON_PAGE | admin | {"Content-Type": "application/json"}
        url, post = f"{server.origin}{_API}/{verb}", json.dumps(body).encode()
        yield took(f"`POST …/{verb}`", await fetch(lab.session, url, headers, post=post))


@scenario(500, "hosted files, and as many on a cached page")
async def every_route_and_command(lab: Lab, files: int) -> Figures:
    catalog, here = lab.catalog(), lab.scratch
    add_project(catalog, "public", files)
    upstream = await lab.upstream(catalog)
    server = await lab.serve(upstream, tables=_TABLES)
    far, restored, follower = (lab.configure(upstream, tables=_TABLES) for _ in range(3))
    follower.config.write_text(f'[index.local]\nfollow = "{server.origin}/local"')
    (here / "wanted.txt").write_text("public\nwide\n")
    key, bundle, backup = here / "transfer", here / "all.tar", here / "backup"
    yield await _command(server, f"import local {_wheelhouse(here / 'wheels', files)}")
    yield await _command(follower, "mirror sync local", "mirror sync", f"added {files} files")
    (here / "key.pem").write_bytes((await lab.get(f"{server.origin}/serverkey")).body)
    verify = f"mirror verify {server.origin}/local/ --key {here}/key.pem"
    yield await _command(server, verify, "mirror verify", f"{files} files are right")
    for where, line, label in (
        (server, f"prefetch {here}/wanted.txt", ""),
        (server, f"key create {key}", "key create"),
        (server, f"bundle export {bundle} --key {key}.key", "bundle export"),
        (far, f"bundle verify {bundle} --trust {key}.pub", "bundle verify"),
        (far, f"bundle import {bundle} --trust {key}.pub", "bundle import"),
        (server, f"backup create {backup}", "backup create"),
        (server, f"backup create {backup}", "backup create, again"),
        (restored, f"backup restore {backup}", "backup restore"),
        (server, "check", ""),
    ):
        yield await _command(where, line, label)
    async for figure in _routes(lab, server):
        yield figure
    for verb in ("yank", "unyank", "delete", "restore"):
        yield await _command(server, f"{verb} local wide")
    for line in (
        *("hide main public", "explain main public", "refresh pypi public"),
        *("promote local staging wide 1.0", "prune staging"),
    ):
        yield await _command(server, line)
    since = f"bundle export {here}/next.tar --key {key}.key --since {bundle}"
    for where, line, label in (
        (server, "delete local wide --permanent", "delete --permanent"),
        (server, "release-name local wide", ""),
        (server, since, "bundle export --since"),
        (far, f"bundle import {here}/next.tar --trust {key}.pub", "bundle import, of all that"),
    ):
        yield await _command(where, line, label)
    for line in (
        "unpin --all",
        "misses",
        "token list",
        "token revoke admin",
        "mirror rollover",
        "config check",
    ):
        yield await _command(server, line, line)
