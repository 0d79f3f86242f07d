"""Scenarios with a mirror, a policy or a cluster."""

import json
import sys
import time
from statistics import median

from benchmarks import uploads
from benchmarks.client import FILE, JSON_PAGE, Headers
from benchmarks.errors import require
from benchmarks.paths import BIN, ROOT
from benchmarks.processes import UPSTREAM_CORE, Daemon, free_port, isolated, run
from benchmarks.servers import Wheelgate
from benchmarks.synthetic import add_project
from benchmarks.width.lab import Figure, Figures, Lab, scenario, took
from benchmarks.width.meters import compared
from tests.support import services
from tests.support.programs import tool


async def seconds_for(work) -> float:
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


@scenario(needs_tools=True)
async def mirror_of_2000_files(lab: Lab, _: int) -> Figures:
    async for figure in _mirrors_compared(lab, 0):
        yield figure


@scenario(needs_tools=True)
async def mirror_100_ms_away(lab: Lab, _: int) -> Figures:
    async for figure in _mirrors_compared(lab, 0.1):
        yield figure


async def _mirrors_compared(lab: Lab, round_trip: float) -> Figures:
    upstream = await lab.upstream()
    origin = await lab.serve(upstream)
    queues = [uploads.releases(f"team-{number}", 10, 50_000) for number in range(200)]
    await uploads.send(lab.session, origin.upload_url, await origin.credentials(), queues)
    master, ours, theirs = f"{origin.origin}/local", [], []
    if round_trip:
        port = free_port()
        relay = sys.executable, "-m", "benchmarks.distance", port, origin.port, round_trip
        daemon = Daemon(*relay, core=UPSTREAM_CORE, log=lab.scratch / "relay.log", cwd=ROOT)
        lab.stack.callback(daemon.stop)
        await daemon.answering(port)
        master = f"http://127.0.0.1:{port}/local"
    for turn in range(3 if round_trip else 5):
        follower = lab.configure(upstream)
        follower.config.write_text(f'[index.local]\nfollow = "{master}"')
        ours.append(await seconds_for(follower.command("mirror", "sync", "local")))
        folder = lab.scratch / f"bandersnatch-{turn}"
        conf = folder.with_suffix(".conf")
        conf.write_text(
            f"[mirror]\ndirectory = {folder}\nmaster = {master}\nallow-non-https = true\n"
        )
        command = tool("bandersnatch-8", "bandersnatch"), "-c", conf, "mirror"
        theirs.append(await seconds_for(run(*command, env=isolated())))
        copies = follower.folder.glob("*/blobs/*/*"), folder.rglob("*.whl")
        require([len(list(each)) for each in copies] == [2000, 2000], "A mirror is incomplete")
    yield Figure("wheelgate mirror sync", median(ours), "s")
    yield Figure("bandersnatch 8.2 mirror", median(theirs), "s")
    yield Figure("the first of wheelgate's, from an origin with nothing prepared", ours[0], "s")
    yield Figure(
        "a sync with no changes",
        await seconds_for(follower.command("mirror", "sync", "local")),
        "s",
    )


@scenario()
async def policy_of_1000_rules_and_20000_advisories(lab: Lab, _: int) -> Figures:
    catalog = lab.catalog()
    add_project(catalog, "usual", 200)
    ranges = [{"type": "ECOSYSTEM", "events": [{"introduced": "9000"}]}]
    names = [f"bad-{number}" if number % 200 else "usual" for number in range(20_000)]
    records = [
        {
            "id": f"MAL-{n}",
            "affected": [{"package": {"ecosystem": "PyPI", "name": name}, "ranges": ranges}],
        }
        for n, name in enumerate(names)
    ]
    (lab.scratch / "osv.json").write_text(json.dumps(records))
    rules = json.dumps([f"evil-{n}-*" if n % 2 else f"old-{n}<2" for n in range(1000)])
    policy = f'[index.pypi.policy]\ndeny = {rules}\nadvisories = "{lab.scratch / "osv.json"}"'
    upstream, pages = await lab.upstream(catalog), {}
    for label, tables in (("with no policy", ""), ("with the policy", policy)):
        server = await lab.serve(upstream, tables=tables)
        pages[label] = await lab.get(server.page("usual")), JSON_PAGE
        yield Figure(f"start {label}", server.startup_seconds * 1000, "ms")
        yield took(f"cold page {label}", pages[label][0])
    async for figure in compared(pages):
        yield figure


class _Node(Wheelgate):
    """From the environment that has the extras."""

    async def start(self) -> None:
        self.bin = BIN
        await self._launch("wheelgate", "serve", "--port", self.port, **services.S3_ENVIRONMENT)


async def _delay_until(lab: Lab, url: str, headers: Headers, status: int) -> float:
    started = time.perf_counter()
    while time.perf_counter() < started + 5:
        async with lab.session.get(url, headers=headers) as response:
            if response.status == status:
                break
    return (time.perf_counter() - started) * 1000


@scenario(needs_tools=True)
async def cluster(lab: Lab, _: int) -> Figures:
    catalog = lab.catalog()
    add_project(catalog, "usual", 200)
    upstream, enter = await lab.upstream(catalog), lab.stack.enter_context
    postgres, redis = enter(services.postgres()), enter(services.redis(lab.scratch))
    s3 = enter(services.Seaweed(lab.scratch))
    shared = f'database = "{postgres.new_database()}"\nredis = "{redis.url}"\n{s3.settings()}'
    one, two = nodes = [_Node(lab.scratch, upstream.simple, shared) for _ in range(2)]
    for node in nodes:
        lab.stack.callback(node.close)
        await node.start()
    servers = {"one machine": await lab.serve(upstream), "a cluster node": one}
    pages = {k: (await lab.get(s.page("usual")), JSON_PAGE) for k, s in servers.items()}
    async for figure in compared(pages):
        yield figure
    admin = {"Authorization": f"Bearer {(one.data / 'admin-token').read_text().strip()}"}
    listed, revoked = [], []
    for number in range(20):
        files = uploads.releases("spreading", number + 1, 1000)
        await uploads.send(lab.session, one.upload_url, admin, [files[-1:]])
        listed.append(
            await _delay_until(
                lab,
                f"{two.origin}/packages/local/spreading/-/{files[-1].entry['filename']}",
                FILE,
                200,
            )
        )
        asked = {"name": f"t{number}", "grants": ["admin"]}
        async with lab.session.post(
            f"{one.origin}/-/api/tokens", json=asked, headers=admin
        ) as made:
            token = {"Authorization": f"Bearer {(await made.json())['token']}"}
        await _delay_until(lab, f"{two.origin}/-/api/tokens", token, 200)
        async with lab.session.delete(f"{one.origin}/-/api/tokens/t{number}", headers=admin):
            revoked.append(await _delay_until(lab, f"{two.origin}/-/api/tokens", token, 401))
    yield Figure("an upload served by another node, worst of 20", max(listed), "ms")
    yield Figure("a revocation seen by another node, worst of 20", max(revoked), "ms")
    queues = [uploads.releases(f"rate-{number}", 50, 50_000) for number in range(4)]
    took_seconds = await seconds_for(uploads.send(lab.session, one.upload_url, admin, queues))
    yield Figure("uploads of 50 kB, 4 clients", 200 / took_seconds, "files/s")
