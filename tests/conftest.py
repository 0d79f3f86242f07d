import os
import shutil

import pytest
from hypothesis import settings

from tests.released.first_release import check_out
from tests.support import services
from tests.support.gateway import Gateway, standard
from tests.support.issuer import Issuer
from tests.support.upstream import Upstream

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("WHEELGATE_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("NETRC", os.devnull)


@pytest.fixture
def new_upstream(aiohttp_server):
    async def start(ssl_context=None):
        return await Upstream(aiohttp_server).start(ssl_context)

    return start


@pytest.fixture
async def upstream(new_upstream):
    return await new_upstream()


@pytest.fixture
async def serve(tmp_path, upstream):
    """Starts a gateway: with a whole config, or with lines added to the standard one."""
    started = []

    async def start(config=None, *, process=False, env=None, **lines):
        config = standard(upstream.url, **lines) if config is None else config
        started.append(Gateway(tmp_path / f"gate{len(started)}", config, process=process, env=env))
        return await started[-1].start()

    yield start
    for each in reversed(started):
        await each.stop()


@pytest.fixture
async def gate(serve):
    return await serve()


@pytest.fixture(scope="session")
def postgres():
    with services.postgres() as service:
        yield service


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    return check_out(tmp_path_factory.mktemp("first-release"))


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    with services.Seaweed(tmp_path_factory.mktemp("s3")) as service:
        yield service


@pytest.fixture
def s3(seaweed, monkeypatch):
    for name, value in services.S3_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return seaweed


@pytest.fixture
def redis(tmp_path):
    with services.redis(tmp_path) as service:
        yield service


@pytest.fixture
async def issuer(aiohttp_server):
    return await Issuer().start(aiohttp_server)


@pytest.fixture(params=["one node", pytest.param("two nodes", marks=pytest.mark.services)])
def nodes(request, serve, tmp_path):
    """Starts one gateway and gives it twice, or two on one PostgreSQL."""
    shared = ""
    if request.param == "two nodes":
        database = request.getfixturevalue("postgres").new_database()
        shared = f'database = "{database}"\nblobs = "{tmp_path / "blobs"}"\n'

    async def start(top="", **lines):
        first = await serve(top=shared + top, **lines)
        return first, await serve(top=shared + top, **lines) if shared else first

    return start


_QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


@pytest.fixture
async def page():
    """Fails the test if a script breaks or the Content-Security-Policy has to refuse anything."""
    from playwright.async_api import async_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "chromium is not on PATH"
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        context = await browser.new_context(
            permissions=["clipboard-read", "clipboard-write"], ignore_https_errors=True
        )
        page, faults = await context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        yield page
        await browser.close()
    assert faults == []
