"""The first release and this one follow each other, and upgrade in place."""

from contextlib import AsyncExitStack

import pytest

from tests.released.first_release import FirstRelease
from tests.support.dists import sdist, wheel
from tests.support.gateway import Gateway

pytestmark = pytest.mark.services
ORIGIN = "[index.local]\nhosted = true\nanonymous_read = true\n"
ONE, TWO, SOURCE = wheel("acme"), wheel("acme", "2.0", size=300_000), sdist("acme")
GONE = wheel("gone")


def following(url, more=""):
    return f'[index.local]\nfollow = "{url}"\nanonymous_read = true\ninterval = "1h"\n{more}'


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


async def started(stack, gate):
    stack.push_async_callback(gate.stop)
    return await gate.start()


async def offered(gate):
    """Each file's yank, bytes and metadata."""
    found = {}
    for project in (await gate.simple("", "local")).json()["projects"]:
        for name, file in (await gate.files(project["name"], "local")).items():
            path = f"/packages/local/{project['name']}/-/{name}"
            bodies = [(await gate.get(path + end)).body for end in ("", ".metadata")]
            found[name] = file["yanked"], file["upload-time"], bodies[: 1 + name.endswith(".whl")]
    return found


async def sync(mirror, origin):
    await mirror.command("mirror", "sync", "local")
    found = await offered(mirror)
    assert found == await offered(origin)
    return {name: file[0] for name, file in found.items()}


async def act(origin, verb, project, **body):
    assert (await origin.act(verb, project, **body)).status == 200


@pytest.mark.parametrize("old_side", ["origin", "mirror"])
async def test_old_and_new_follow_each_other(tmp_path, first_release, stack, old_side):
    def gateway(side, config):
        if side == old_side:
            return FirstRelease(first_release, tmp_path / side, config)
        return Gateway(tmp_path / side, config)

    origin = await started(stack, gateway("origin", ORIGIN))
    await origin.publish(ONE, SOURCE, GONE)
    mirror = await started(stack, gateway("mirror", following(f"{origin.base}/local/")))
    assert len(await sync(mirror, origin)) == 3

    await origin.publish(TWO)
    await act(origin, "yank", "acme", file=ONE.filename, reason="Broken")
    await act(origin, "delete", "acme", file=SOURCE.filename)
    await act(origin, "delete", "gone", permanent=True)
    assert await sync(mirror, origin) == {ONE.filename: "Broken", TWO.filename: False}

    await act(origin, "unyank", "acme", file=ONE.filename)
    await act(origin, "restore", "acme", file=SOURCE.filename)
    await act(origin, "hide", "acme", version="2.0")
    await act(origin, "release-name", "gone")
    assert await sync(mirror, origin) == {ONE.filename: False, SOURCE.filename: False}
    assert (await mirror.simple("gone", "local")).status == 404


async def test_an_old_follower_s_store_carries_on(tmp_path, first_release, stack, database):
    top = f'database = "{database}"\n' if database else ""
    origin = await started(
        stack, Gateway(tmp_path / "origin", "access_log = true\n" + ORIGIN, process=True)
    )
    await origin.publish(ONE, TWO, SOURCE, GONE)
    config = top + following(f"{origin.base}/local/")
    old = await started(stack, FirstRelease(first_release, tmp_path / "mirror", config))
    await sync(old, origin)
    journal = await old.rpc("changelog_since_serial", 0, path="/local/pypi")
    await old.stop()

    await act(origin, "yank", "acme", version="2.0", reason="Broken")
    await act(origin, "delete", "gone")
    await origin.publish(wheel("fresh"))
    await origin.restart()  # A new log.
    new = await started(stack, old.upgraded())
    await new.command("mirror", "sync", "local")
    await origin.stop()
    fetched = [line for line in origin.log.splitlines() if " /packages/" in line]
    assert fetched and all("/fresh/" in line for line in fetched)

    await origin.start()
    assert (await sync(new, origin))[TWO.filename] == "Broken"
    rows = await new.rpc("changelog_since_serial", 0, path="/local/pypi")
    assert rows[: len(journal)] == journal
    assert len(rows) == len(journal) + 3
    assert " 0 faults" in (await new.command("check")).out


async def test_a_mirror_carries_on_when_its_origin_is_upgraded(tmp_path, first_release, stack):
    old = await started(stack, FirstRelease(first_release, tmp_path / "origin", ORIGIN))
    await old.publish(ONE, TWO)
    config = following(f"{old.base}/local/")
    mirror = await started(stack, FirstRelease(first_release, tmp_path / "mirror", config))
    await sync(mirror, old)
    await old.stop()
    new = await started(stack, old.upgraded())
    await act(new, "delete", "acme", version="2.0")
    assert await sync(mirror, new) == {ONE.filename: False}
