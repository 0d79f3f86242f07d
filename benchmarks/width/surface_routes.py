"""The requests of `every-route-and-command`."""

import ssl
import time
import xmlrpc.client
from pathlib import Path
from statistics import median

from benchmarks import uploads
from benchmarks.client import FILE, Headers, fetch
from benchmarks.errors import require
from benchmarks.servers import Wheelgate
from benchmarks.width.lab import Figure, Figures, Lab, took
from benchmarks.width.stopwatch import Stopwatch
from benchmarks.width.surface_data import WHEEL

PUBLIC_NAME = "upstream.example"
_PAGE, _API = "/-/indexes/main/projects", "/-/api/indexes/local/projects/wide"
_FILE = f"/packages/local/wide/-/{WHEEL}"


async def reads(lab: Lab, watch: Stopwatch, server: Wheelgate, admin: Headers) -> Figures:
    day = time.strftime("%Y-%m-%d", time.gmtime())
    for path in (
        *("/local/simple/", "/local/simple/wide/", "/old/simple/wide/", "/main/simple/public/"),
        *("/main/for/3.12-linux/simple/public/", f"/main/at/{day}/simple/public/"),
        *("/local/pypi/wide/json", "/local/pypi/wide/1.0/json", "/main/pypi/public/1.0/json"),
        *(_FILE, f"{_FILE}.metadata", f"{_FILE}/provenance", f"/packages/local/wide/?file={WHEEL}"),
        *("/main/simple/-/stored", "/main/simple/-/stored/wide", "/main/osv/v1/vulns/PYSEC-0"),
        *("/serverkey", "/local/serversig/wide", "/local/last-modified", "/mirrors"),
        *("/local-stats", f"/local-stats/days/{day}.bz2", f"/stats/months/{day[:7]}.bz2"),
        *("/-/ready", "/-/metrics", "/", "/-/search?q=narrow", "/-/activity", "/-/activity.csv"),
        *("/-/operations", "/-/indexes/local", f"{_PAGE}/wide", f"{_PAGE}/public", "/-/sign-in"),
        *("/-/tokens", "/-/blocks", "/-/who?project=wide", "/-/report", "/-/people", "/-/login"),
        *("/-/api/status", "/-/api/activity", "/-/api/search?q=narrow", "/-/api/tokens"),
        *("/-/api/events?after=0", "/-/api/who?project=wide", "/-/api/report", "/-/api/exposures"),
        *("/-/api/users", "/-/api/blocks", "/-/api/waivers", "/-/api/account"),
        *("/-/api/openapi.json", f"{_API}/explain"),
    ):
        yield await watch.request(server.origin, admin, path)
    for method in ("changelog_last_serial", "list_packages_with_serial"):
        call = xmlrpc.client.dumps((), method).encode()
        answer = await fetch(lab.session, f"{server.origin}/local/pypi", FILE, post=call)
        require(xmlrpc.client.loads(answer.body)[0][0], f"{method} gave nothing")
        yield took(f"`{method}`", answer)


async def through_the_tunnel(watch: Stopwatch, server: Wheelgate, ca: Path) -> Figures:
    options = {"proxy": server.origin, "ssl": ssl.create_default_context(cafile=ca)}
    for path in ("/simple/wide/", "/simple/public/", _FILE.replace("local", "main")):
        figure = await watch.request(f"https://{PUBLIC_NAME}", {}, path, **options)
        yield figure._replace(label=f"{figure.label}, by CONNECT")


async def calls(watch: Stopwatch, server: Wheelgate, admin: Headers, files: int) -> Figures:
    def query(name: str) -> dict:
        return {"package": {"ecosystem": "PyPI", "name": name}, "version": "1.0"}

    block, waiver = {"rule": "narrow-*", "hosted": True}, {"index": "main", "rule": "public"}
    for line, body in (
        ("POST /main/osv/v1/query", query("public")),
        (
            "POST /main/osv/v1/querybatch",
            {"queries": [query(f"bad-{n}") for n in range(files // 5)]},
        ),
        *((f"POST {_API}/{verb}", {}) for verb in ("yank", "unyank", "delete", "undelete")),
        *((f"POST {_API}/{verb}", {"version": "1.2"}) for verb in ("hide", "unhide")),
        ("POST /-/api/indexes/local/projects/narrow-2/delete", {}),
        ("POST /-/api/indexes/local/projects/narrow-2/restore", {}),
        ("POST /-/api/indexes/local/projects/narrow-3/delete", {"permanent": True}),
        ("POST /-/api/indexes/local/projects/narrow-3/release-name", {}),
        ("POST /-/api/indexes/local/projects/narrow-4/delete", {}),  # For `restore`.
        (f"POST {_API}/promote", {"to": "staging", "version": "1.1"}),
        ("POST /-/api/indexes/pypi/projects/public/refresh", {}),
        ("POST /-/api/block", block | {"reason": "Bad"}),
        ("POST /-/api/unblock", block),
        ("POST /-/api/waive", waiver | {"for": "1d", "reason": "Urgent"}),
        ("POST /-/api/unwaive", waiver),
        ("POST /-/api/exposures/dismiss", {"id": 1}),
        ("POST /-/api/purge", {"project": "public"}),
        ("POST /-/api/users/person-1/disable", {}),
        ("POST /-/api/users/person-1/enable", {}),
        ("POST /-/api/tokens", {"name": "ci", "grants": ["read:*:*"], "shared": True}),
        ("POST /-/api/tokens/ci/rotate", {}),
        ("DELETE /-/api/tokens/ci", None),
        ("POST /-/api/login", {"secret": "0" * 64, "name": "unapproved"}),
        ("POST /-/api/commands", {"arguments": ["token", "list"]}),
    ):
        yield await watch.request(server.origin, admin, line, body)


async def upload_under_a_quota(lab: Lab, server: Wheelgate, admin: Headers) -> Figure:
    sent = await uploads.send(
        lab.session, server.upload_url, admin, [uploads.releases("new", 9, 9)]
    )
    return Figure("an upload under a quota", median(s for _, s in sent) * 1000, "ms")
