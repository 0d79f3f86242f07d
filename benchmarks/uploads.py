"""Uploading as twine does, from bodies that are made before the clock starts."""

import asyncio
import hashlib
import time
from collections.abc import Iterable
from dataclasses import dataclass

import aiohttp

from benchmarks.catalog import Entry
from benchmarks.client import Headers, fetch
from benchmarks.synthetic import wheel_bytes, wheel_name

_BOUNDARY = "5d0c6f1e9b7a4c2e8f3a"
FORM = {"Content-Type": f"multipart/form-data; boundary={_BOUNDARY}"}
FORM_END = f"\r\n--{_BOUNDARY}--\r\n".encode()


def form_start(project: str, version: str, sha256: str) -> bytes:
    """Everything that comes before the wheel's bytes."""
    fields = {
        ":action": "file_upload",
        "protocol_version": "1",
        "metadata_version": "2.1",
        "name": project,
        "version": version,
        "filetype": "bdist_wheel",
        "pyversion": "py3",
        "sha256_digest": sha256,
    }
    part = f"--{_BOUNDARY}\r\nContent-Disposition: form-data; name="
    text = "".join(f'{part}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
    text += f'{part}"content"; filename="{wheel_name(project, version)}"\r\n'
    return f"{text}Content-Type: application/octet-stream\r\n\r\n".encode()


@dataclass(frozen=True)
class Upload:
    project: str
    entry: Entry
    body: bytes


def releases(project: str, count: int, padding: int) -> list[Upload]:
    made = []
    for version in (f"1.{number}" for number in range(count)):
        wheel = wheel_bytes(project, version, padding)
        sha256 = hashlib.sha256(wheel).hexdigest()
        entry = {"filename": wheel_name(project, version), "hashes": {"sha256": sha256}}
        made.append(Upload(project, entry, form_start(project, version, sha256) + wheel + FORM_END))
    return made


async def send(
    session: aiohttp.ClientSession,
    url: str,
    credentials: Headers,
    queues: Iterable[list[Upload]],
    seconds: float = float("inf"),
) -> list[tuple[Upload, float]]:
    """One client for each queue, until it or the time runs out. Returns each upload's latency."""
    deadline = time.perf_counter() + seconds
    sent = []

    async def client(queue: list[Upload]) -> None:
        for upload in queue:
            if time.perf_counter() < deadline:
                answer = await fetch(session, url, FORM | credentials, post=upload.body)
                sent.append((upload, answer.seconds))

    await asyncio.gather(*map(client, queues))
    return sent
