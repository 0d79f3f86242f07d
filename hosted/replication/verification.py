"""Checking a mirror's pages against its origin's key, and its files against those pages."""

from contextlib import aclosing
from pathlib import Path

from msgspec import Struct, field

from wheelgate.config.text import read_text
from wheelgate.config.validation import check_url
from wheelgate.core.errors import UpstreamError, WheelgateError
from wheelgate.core.names import NormalizedName
from wheelgate.formats import pep381
from wheelgate.formats.simple_parse import parse_page, parse_project_list
from wheelgate.formats.simple_render import LEGACY_HTML
from wheelgate.store.blobs.copying import Progress, for_each
from wheelgate.upstream.files.download import Download
from wheelgate.upstream.http.client import Client, without_credentials
from wheelgate.upstream.pages.client import MAX_PAGE

PROJECTS_AT_ONCE = 8


class MirrorReport(Struct):
    """How much of a mirror was verified, and what was wrong."""

    pages: int = 0
    files: int = 0
    problems: list[str] = field(default_factory=list)


async def check_mirror(
    url: str, key_file: Path, ca_file: Path | None, on_progress: Progress
) -> MirrorReport:
    check_url("The mirror", url)
    key = pep381.read_public_key(read_text(key_file))
    base = without_credentials(url).removesuffix("simple/")
    client, report = Client.for_url(url, ca_file), MirrorReport()

    async def get(path: str) -> bytes:
        body = await client.read(base + path, {"Accept": LEGACY_HTML}, MAX_PAGE)
        if body is None:
            raise UpstreamError(f"{base}{path} is not there")
        return body

    async def check(project: NormalizedName) -> None:
        body = await get(f"simple/{project}/")
        if not pep381.is_signed(key, body, await get(f"serversig/{project}")):
            raise UpstreamError("its page does not match its signature")
        if f"Links for {project}<".encode() not in body:
            raise UpstreamError("its page is another project's")
        report.pages += 1
        for file in parse_page(body, f"{base}simple/{project}/", project, "mirror").files:
            download = Download(client, file.filename, file.url, file.hashes, file.size)
            try:
                async with aclosing(download.chunks()) as chunks:
                    async for _ in chunks:
                        pass
                report.files += 1
            except WheelgateError as error:
                report.problems.append(f"{project}: {file.filename}: {error}")

    async def check_and_note(project: NormalizedName) -> None:
        try:
            await check(project)
        except WheelgateError as error:
            report.problems.append(f"{project}: {error}")

    try:
        projects = [name for name, _ in parse_project_list(await get("simple/")) if name]
        await for_each(projects, check_and_note, PROJECTS_AT_ONCE, on_progress)
    finally:
        await client.close()
    return report
