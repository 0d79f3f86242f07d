import asyncio
import random
import shutil
import time
import xmlrpc.client

import pytest
from aiohttp import web

from tests.support.dists import sdist, wheel
from tests.support.programs import eventually, run
from tests.support.upstream import reply
from wheelgate.core.errors import UpstreamError
from wheelgate.core.times import epoch
from wheelgate.formats import changelog
from wheelgate.store.tables import followed

ORIGIN = 'default_index = "team"\n[index.team]\nhosted = true\nanonymous_read = true'
ONE, TWO = wheel("acme", "1.0", fields="Requires-Python: >=3.8"), wheel("acme", "2.0")


def following(url, lines='interval = "1h"'):
    return f'default_index = "team"\n[index.team]\nfollow = "{url}"\nanonymous_read = true\n{lines}'


async def sync(gate):
    return await gate.running.app.indexes.follower("team").sync()


async def html(gate, project):
    return (await gate.get(f"/team/simple/{project}/")).body


@pytest.fixture
async def origin(serve):
    gate = await serve(ORIGIN)
    await gate.publish(ONE, TWO, sdist("other"), index="team")
    return gate


@pytest.fixture
async def follower(serve, origin):
    gate = await serve(following(f"{origin.base}/team/"))
    await eventually(lambda: gate.is_ok("/last-modified"))
    return gate


@pytest.mark.field_case(41)
async def test_uploads_yanks_and_deletions_are_carried(origin, follower):
    assert (await follower.get(ONE.path("team") + ".metadata")).body == ONE.metadata
    await origin.publish(wheel("acme", "3.0"), index="team")
    for verb, version in [("yank", "1.0"), ("delete", "2.0"), ("restore", "2.0"), ("delete", None)]:
        await origin.act(verb, "acme", "team", version=version, reason="a <reason>")
        assert (await sync(follower)).projects == 1
        assert await html(follower, "acme") == await html(origin, "acme")
    await origin.act("release-name", "acme", "team")
    await sync(follower)
    assert list(await follower.rpc("list_packages_with_serial")) == ["other"]
    assert (await follower.upload(ONE, "team")).status == 405


async def test_a_sync_with_no_changes_is_one_request(origin, follower):
    await sync(follower)
    origin.running.app.counters.clear()
    started = int(time.time())
    assert "Read 0 projects" in (await follower.command("mirror", "sync", "team")).out
    assert sum(n for key, n in origin.running.app.counters.items() if key[0] == "requests") == 1
    assert epoch((await follower.get("/last-modified")).text.strip()) >= started


def file_requests(gate):
    return gate.running.app.counters["requests", "files", "200"]


async def test_small_files_come_in_one_request_and_large_ones_alone(origin, follower):
    small = [wheel("wide", f"1.{n}+local", fields=f"Summary: number {n}") for n in range(40)]
    large = wheel("wide", "0.1", size=300_000)
    await origin.publish(large, *small, index="team")
    before = file_requests(origin)
    assert (await sync(follower)).files_added == 41
    assert file_requests(origin) - before == 3
    for dist in (large, *small):
        assert (await follower.get(dist.path("team"))).body == dist.data
        assert (await follower.get(dist.path("team") + ".metadata")).body == dist.metadata
    assert "number 39" in (await follower.get("/-/api/search?q=wide")).text


@pytest.mark.parametrize("damage", [bytes, lambda size: bytes(size - 1)])
async def test_a_damaged_file_costs_none_of_those_asked_for_with_it(origin, follower, damage):
    first, bad, last = dists = [wheel("wide", f"{n}.0") for n in (1, 2, 3)]
    await origin.publish(*dists, index="team")
    (origin.data / "blobs" / bad.sha256[:2] / bad.sha256[2:]).write_bytes(damage(len(bad.data)))
    assert bad.filename in (await sync(follower)).setbacks["wide"]
    assert await follower.versions("wide", "team") == [first.version, last.version]


async def test_files_asked_for_together_get_the_decision_of_each(serve, upstream):
    old, new = wheel("lib", "1.0"), wheel("lib", "2.0")
    denied = wheel("lib", "3.0")
    upstream.add(old, new, denied)
    gate = await serve(more='[index.pypi.policy]\ndeny = ["lib>=3"]')

    async def ask(*names):
        return await gate.get("/packages/main/lib/?" + "&".join(f"file={name}" for name in names))

    assert (await ask(new.filename, old.filename, new.filename)).body == (
        new.data + old.data + new.data
    )
    refused = [(old.filename, denied.filename), (old.filename, "lib-9.zip"), (), ("%00",)]
    assert [(await ask(*names)).status for names in refused] == [403, 404, 404, 404]
    assert (await ask(*[old.filename] * 33)).status == 400


async def test_a_rate_limit_on_files_counts_each_one(serve):
    origin = await serve(f'{ORIGIN}\n[rate_limit]\nfiles = "1000/minute"')
    await origin.publish(ONE, TWO, index="team")
    follower = await serve(following(f"{origin.base}/team/"))
    await eventually(lambda: follower.is_ok("/last-modified"))
    assert (file_requests(origin), await follower.versions("acme", "team")) == (2, ["1.0", "2.0"])


async def test_an_origin_with_a_new_journal_is_crawled_again(origin, follower):
    await origin.stop()
    shutil.rmtree(origin.data)
    origin.admin = None
    await origin.start()
    rebuilt = wheel("acme", "1.0", salt="rebuilt")
    await origin.publish(rebuilt, *(wheel(f"p{n}") for n in range(4)), index="team")
    assert (await sync(follower)).setbacks == {}
    assert await html(follower, "acme") == await html(origin, "acme")
    assert (await follower.get(rebuilt.path("team"))).body == rebuilt.data
    assert await follower.versions("other", "team") == [], "the name stays owned"


async def test_signatures_come_from_the_origin_and_follow_a_rollover(
    serve, origin, follower, tmp_path
):
    last = await serve(following(f"{follower.base}/team/simple/"))
    keys = set()
    for _ in range(2):
        await sync(follower), await sync(last)
        key = (await origin.get("/serverkey")).body
        keys |= {key, (await last.get("/serverkey")).body}
        (tmp_path / "key").write_bytes(key)
        for mount in ("", "/team"):
            (tmp_path / "page").write_bytes((await last.get(f"{mount}/simple/acme/")).body)
            (tmp_path / "sig").write_bytes((await last.get(f"{mount}/serversig/acme")).body)
            await run(
                "openssl",
                "dgst",
                "-sha1",
                "-verify",
                "key",
                "-signature",
                "sig",
                "page",
                cwd=tmp_path,
            )
        await origin.command("mirror", "rollover")
    assert len(keys) == 3


async def test_verify_catches_a_changed_page_and_a_changed_file(
    origin, follower, tmp_path, monkeypatch
):
    (tmp_path / "key").write_bytes((await origin.get("/serverkey")).body.replace(b"\n", b"\r\n"))
    verify = ("mirror", "verify", f"{follower.base}/team/", "--key", tmp_path / "key")
    assert "2 pages and 3 files are right" in (await origin.command(*verify)).out
    await follower.act("hide", "other", "team")
    (follower.data / "blobs" / ONE.sha256[:2] / ONE.sha256[2:]).write_bytes(bytes(len(ONE.data)))
    # A mirror that does not check its own disk.
    monkeypatch.setattr("wheelgate.store.blobs.verification.DiskVerifier.verdict", lambda *_: True)
    await follower.restart()
    failed = await origin.command(*verify, check=False)
    assert failed.code == 1
    assert "other: its page does not match its signature" in failed.err
    assert f"{ONE.filename} from the upstream fails its sha256" in failed.err


class Warehouse:
    """Gives the scriptable upstream a changelog."""

    def __init__(self, upstream):
        self.rows = []
        upstream.always = self._answer

    async def _answer(self, request):
        if request.path != "/pypi":
            return None
        call = await request.read()
        if b"last_serial" in call:
            return web.Response(body=b"".join(changelog.serial_xml(1)))
        after = [row for row in self.rows if b">%d<" % row.serial not in call]
        return web.Response(
            body=b"".join(changelog.page_xml(changelog.ChangelogPage(0, 99, after)))
        )


@pytest.fixture
async def partial_mirror(serve, upstream):
    async def start():
        gate = await serve(following(upstream.url, 'projects = ["ACME", "lib"]\ninterval = "1h"'))
        await eventually(lambda: upstream.requests)
        await sync(gate)
        return gate

    upstream.add(ONE, TWO, wheel("lib"), wheel("unwanted"), serial=1)
    return start


@pytest.mark.field_case(39)
async def test_one_bad_file_is_set_aside_and_blocks_nothing(partial_mirror, upstream):
    Warehouse(upstream)
    upstream.blobs[upstream.path(TWO)] = bytes(len(TWO.data))
    gate = await partial_mirror()
    reported = await gate.command("mirror", "sync", "team", check=False)
    assert (reported.code, TWO.filename in reported.err) == (1, True)
    assert [await gate.versions(name, "team") for name in ("acme", "lib")] == [["1.0"], ["1.0"]]
    assert (await gate.get("/last-modified")).status == 503
    upstream.add(TWO)
    assert (await sync(gate)).setbacks == {}
    assert await gate.versions("acme", "team") == ["1.0", "2.0"]
    assert upstream.count(upstream.path(ONE)) == 1
    assert upstream.asked("unwanted") == []
    assert upstream.requests[0].headers["User-Agent"].startswith("wheelgate/")


async def test_a_stale_page_a_404_and_a_fault_change_nothing(partial_mirror, upstream):
    warehouse = Warehouse(upstream)
    gate = await partial_mirror()
    warehouse.rows.append(changelog.Row("ACME", "2.0", 0, "remove file", 7))
    upstream.remove(TWO)
    assert (await sync(gate)).setbacks == {"acme": "the origin's page is stale"}
    upstream.script("/simple/acme/", 404)
    assert "acme" in (await sync(gate)).setbacks
    upstream.script("/pypi", reply(body=b"".join(changelog.fault_xml(changelog.Fault(-32403, "")))))
    assert "fault -32403" in (await gate.command("mirror", "sync", "team", check=False)).err
    assert await gate.versions("acme", "team") == ["1.0", "2.0"]
    upstream.serials["acme"] = 7
    await sync(gate)
    assert await gate.versions("acme", "team") == ["1.0"]


@pytest.mark.parametrize("serials", [[1], [8, 7], [7, 7]])
async def test_a_changelog_that_goes_backwards_is_refused(partial_mirror, upstream, serials):
    Warehouse(upstream)
    gate = await partial_mirror()
    rows = [("acme", "1.0", 0, "yank", serial) for serial in serials]
    upstream.script("/pypi", reply(body=xmlrpc.client.dumps((rows,), methodresponse=True)))
    with pytest.raises(UpstreamError, match="went backwards"):
        await sync(gate)
    assert (await gate.running.app.store.db.read(followed.progress, "team")).cursor == 1


async def test_with_no_changelog_the_listed_projects_are_asked_for_conditionally(
    partial_mirror, upstream
):
    gate = await partial_mirror()
    upstream.add(wheel("lib", "2.0"))
    assert (await sync(gate)).files_added == 1
    assert "If-None-Match" in upstream.asked("/simple/acme/")[-1].headers


async def test_a_chain_converges_under_random_changes_and_kills(serve, origin):
    middle = await serve(following(f"{origin.base}/team/", 'interval = "50ms"'), process=True)
    last = await serve(following(f"{middle.base}/team/", 'interval = "50ms"'))
    projects = [f"p{n}" for n in range(5)]

    async def churn(chance):
        for _ in range(40):
            project, version = chance.choice(projects), f"{chance.randrange(6)}.0"
            verb = chance.choice(["upload"] * 4 + ["yank", "unyank", "delete", "restore"])
            if verb == "upload":
                await origin.publish(wheel(project, version, size=200_000), index="team")
            else:
                await origin.act(verb, project, "team", version=version)
            await asyncio.sleep(chance.random() / 20)

    async def kill_in_mid_sync():
        await eventually(lambda: list((middle.data / "tmp").iterdir()), 60)
        await middle.kill()
        await middle.start()

    killer = asyncio.ensure_future(kill_in_mid_sync())
    await asyncio.gather(*(churn(random.Random(seed)) for seed in range(3)))
    await origin.publish(*(wheel("p0", f"9.{n}", size=2_000_000) for n in range(5)), index="team")
    await killer

    async def have_converged():
        pages = [[await html(gate, p) for p in projects] for gate in (origin, middle, last)]
        return pages[0] == pages[1] == pages[2]

    await eventually(have_converged, 60)


async def test_a_follower_that_has_never_synced_lets_no_name_through(serve, origin, upstream):
    upstream.add(wheel("acme", "99.0"), wheel("lib"))
    await origin.stop()
    team = f'[index.team]\nfollow = "{origin.base}/team/"\n'
    gate = await serve(more=f'{team}[index.all]\nlayers = ["team", "pypi"]')
    assert ((await gate.simple("acme", "all")).status, upstream.requests) == (503, [])
    await origin.start()
    await sync(gate)
    assert [await gate.versions(name, "all") for name in ("acme", "lib")] == [
        ["1.0", "2.0"],
        ["1.0"],
    ]


async def test_a_project_that_the_origin_denies_is_dropped_and_stays_owned(serve, origin, follower):
    await origin.restart(f'{ORIGIN}\n[index.team.policy]\ndeny = ["acme"]')
    late = await serve(following(f"{origin.base}/team/"))
    for gate in (follower, late):
        assert (await sync(gate)).setbacks == {}
        assert await gate.versions("acme", "team") == []
        assert await gate.versions("other", "team") == ["1.0"]
    assert (await follower.get(ONE.path("team"))).status in (403, 404)
    await origin.restart(ORIGIN)
    await sync(follower)
    assert await follower.versions("acme", "team") == ["1.0", "2.0"]


async def test_only_a_rule_marks_its_403(serve):
    gate = await serve(more='[index.local.policy]\ndeny = ["acme"]')
    lacking = await gate.token("read:local:other")
    replies = [await gate.simple("acme", "local", token=t) for t in (gate.admin, lacking, "bad")]
    assert [(each.status, changelog.BLOCKED_HEADER in each.headers) for each in replies] == [
        (403, True),
        (403, False),
        (401, False),
    ]


@pytest.mark.parametrize("status", [401, 403])
async def test_a_refusal_of_our_credentials_deletes_nothing(partial_mirror, upstream, status):
    gate = await partial_mirror()
    upstream.script("/simple/acme/", status, status)
    assert "credentials" in (await sync(gate)).setbacks["acme"]
    assert await gate.versions("acme", "team") == ["1.0", "2.0"]


@pytest.mark.parametrize("path", ["/pypi/", "/main/", "/"])
async def test_listed_projects_are_fetched_through_a_cached_layer(serve, upstream, path):
    upstream.add(ONE, serial=1)
    origin = await serve(pypi='ttl = "0s"', local="anonymous_read = true")
    gate = await serve(following(origin.base + path, 'projects = ["acme"]\ninterval = "1h"'))
    await sync(gate)
    upstream.add(TWO, serial=2)
    assert (await sync(gate)).setbacks == {}
    assert await gate.versions("acme", "team") == ["1.0", "2.0"]
