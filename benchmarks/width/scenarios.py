"""The scenarios. Each sets up what it needs for a size, checks the answers and yields figures."""

import asyncio
import time
import xmlrpc.client
from statistics import median

from benchmarks.client import FILE, HTML_PAGE, JSON_PAGE, check_file, check_page, fetch
from benchmarks.environments import programs
from benchmarks.errors import require
from benchmarks.processes import MIB, isolated, run
from benchmarks.synthetic import add_project
from benchmarks.uploads import form_start
from benchmarks.width import transfers
from benchmarks.width.lab import Figure, Figures, Lab, scenario, took
from benchmarks.width.meters import compared, rate, with_memory, with_probes
from benchmarks.width.seeding import FILES_PER_PROJECT, seed_hosted

_FILES_IN_9_MB = 19_000


def _names(count: int) -> list[str]:
    # Scattered, because a counter compresses and sorts more easily than real names.
    return [f"p{number * 2654435761 % 2**32:x}-lib" for number in range(count)]


@scenario(5_000, "files")
async def large_project(lab: Lab, files: int) -> Figures:
    catalog = lab.catalog()
    wheel = add_project(catalog, "wide", files)
    server = await lab.serve(await lab.upstream(catalog))
    page = await lab.get(server.page("wide"))
    html = await lab.get(server.page("wide"), HTML_PAGE)
    check_page(page, JSON_PAGE, catalog.entries("wide"))
    check_page(html, HTML_PAGE, catalog.entries("wide"))
    yield took("cold page", page)
    yield took("first page in HTML", html)
    yield took("warm page", await lab.get(page.url))
    url = page.file_url(wheel.name)
    for label, suffix in (("one file", ""), ("its metadata", ".metadata")):
        for state in ("cold", "warm"):
            answer = await lab.get(url + suffix, FILE)
            check_file(answer, wheel.with_name(wheel.name + suffix).read_bytes())
            yield took(f"{label}, {state}", answer)
    for state in ("first", "warm"):
        answer = await lab.get(
            f"{server.origin}/main/pypi/wide/json", JSON_PAGE | {"Accept": "*/*"}
        )
        listed = sum(map(len, answer.json()["releases"].values()))
        require(listed == files, f"The JSON API lists {listed} of {files} files")
        yield took(f"JSON API, {state}", answer)


@scenario(70_000, "names")
async def root_list(lab: Lab, names: int) -> Figures:
    catalog = lab.catalog()
    catalog.add_names(_names(names))
    server = await lab.serve(await lab.upstream(catalog))
    before = server.daemon.rss_mib()
    cold = await lab.get(server.simple)
    require(len(cold.json()["projects"]) == names, "The root list is incomplete")
    yield took("cold", cold)
    yield took("warm", await lab.get(server.simple))
    html = await lab.get(server.simple, HTML_PAGE)
    require(html.body.count(b"<a ") == names, "The root list in HTML is incomplete")
    yield took("first in HTML", html)
    yield Figure("added RSS", server.daemon.rss_mib() - before, "MiB")


@scenario(10_000, "files")
async def hosted_files(lab: Lab, files: int) -> Figures:
    server = lab.configure(await lab.upstream())
    projects = await seed_hosted(server, files)
    await server.start()
    yield Figure("start to first answer", server.startup_seconds * 1000, "ms")
    root = await lab.get(f"{server.origin}/local/simple/")
    require(len(root.json()["projects"]) == len(projects), "The root list is incomplete")
    yield took("root list", root)
    page = await lab.get(server.page(projects[-1]))
    require(len(page.links()) == FILES_PER_PROJECT, "The page is incomplete")
    yield took("first page", page)
    call = xmlrpc.client.dumps((files // 2,), "changelog_since_serial").encode()
    headers = FILE | {"Content-Type": "text/xml"}
    asking = fetch(lab.session, f"{server.origin}/pypi", headers, post=call)
    changes, meanwhile = await with_probes(page.url, asking)
    require(changes.body.count(b"add file ") == files // 2, "The changelog is incomplete")
    yield took("changelog of half the files", changes)
    for figure in meanwhile:
        yield figure


@scenario(30, "pages of 500 files, memory_cache = 4MiB")
async def working_set(lab: Lab, pages: int) -> Figures:
    catalog, projects = lab.catalog(), _names(pages)
    for project in projects:
        add_project(catalog, project, 500)
    server = await lab.serve(await lab.upstream(catalog), 'memory_cache = "4MiB"')
    answers = [await lab.get(server.page(project)) for project in projects]
    require(all(len(answer.links()) == 500 for answer in answers), "A page is incomplete")
    yield Figure("compressed pages", sum(len(answer.wire) for answer in answers) / MIB, "MiB")
    yield await rate("pages in turn", answers)
    yield Figure("RSS", server.daemon.rss_mib(), "MiB")


@scenario(204, "MiB")
async def large_file(lab: Lab, mebibytes: int) -> Figures:
    catalog = lab.catalog()
    wheel = add_project(catalog, "heavy", padding=mebibytes * MIB)
    upstream, crc = await lab.upstream(catalog), transfers.checksum(wheel)
    for client, slow in (("fast", False), ("slow", True)):
        server = await lab.serve(upstream)
        url = (await lab.get(server.page("heavy"))).file_url(wheel.name)
        for state in ("cold", "warm"):
            work = transfers.download(lab.session, url, crc, slow)
            for figure in await with_memory(f"{state} download, {client} client", server, work):
                yield figure
        server.close()
    server = await lab.serve(upstream)
    start = form_start("heavy", "1.0", catalog.entries("heavy")[0]["hashes"]["sha256"])
    credentials = await server.credentials()
    work = transfers.upload(lab.session, server.upload_url, credentials, start, wheel)
    for figure in await with_memory("upload", server, work):
        yield figure
    hosted = await lab.get(f"{server.origin}/local/simple/heavy/")
    check_page(hosted, JSON_PAGE, catalog.entries("heavy"))


@scenario(200, "files on the page")
async def kinds_of_request(lab: Lab, files: int) -> Figures:
    catalog = lab.catalog()
    add_project(catalog, "usual", files)
    private = '[index.secret]\nhosted = true\n[index.private]\nlayers = ["secret", "pypi"]'
    server = await lab.serve(await lab.upstream(catalog), tables=private)
    public, guarded = server.page("usual"), f"{server.origin}/private/simple/usual/"
    await lab.get(guarded, status=401)
    pages = {}
    for label, url, headers in (
        ("anonymous", public, JSON_PAGE),
        ("authenticated", guarded, JSON_PAGE | await server.credentials()),
        ("refusing gzip", public, JSON_PAGE | {"Accept-Encoding": "identity"}),
    ):
        pages[label] = await lab.get(url, headers), headers
        check_page(*pages[label], catalog.entries("usual"))
    plain, headers = pages.pop("refusing gzip")
    async for figure in compared(pages):
        yield figure
    yield await rate("refusing gzip", [plain], headers)
    headers = JSON_PAGE | {"If-None-Match": (await lab.get(public)).headers["ETag"]}
    yield await rate("304", [await lab.get(public, headers, status=304)], headers)


@scenario(70_000, "names, with a page of 0.9 and 9 MB")
async def busy_neighbour(lab: Lab, names: int) -> Figures:
    catalog, files = lab.catalog(), _FILES_IN_9_MB * names // 700_000
    catalog.add_names(_names(names))
    add_project(catalog, "wide", files)
    add_project(catalog, "usual", 50)
    server = await lab.serve(await lab.upstream(catalog))

    async def both() -> list:
        return await asyncio.gather(lab.get(server.page("wide")), lab.get(server.simple))

    (page, root), meanwhile = await with_probes(server.page("usual"), both())
    require(len(page.links()) == files, "The page is incomplete")
    require(len(root.json()["projects"]) == names + 2, "The root list is incomplete")
    for figure in (took("cold page", page), took("cold root list", root), *meanwhile):
        yield figure


@scenario()
async def command_line(lab: Lab, _: int) -> Figures:
    times = []
    for _ in range(7):
        started = time.perf_counter()
        await run(programs("wheelgate") / "wheelgate", "--help", env=isolated())
        times.append(time.perf_counter() - started)
    yield Figure("wheelgate --help", median(times) * 1000, "ms")
