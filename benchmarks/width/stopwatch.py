"""Timing commands and requests, and noticing those that were never timed."""

import json
import re
import shlex
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

import aiohttp
import click

from benchmarks.client import HTML_PAGE, Answer, Headers
from benchmarks.environments import programs
from benchmarks.errors import require
from benchmarks.processes import isolated, run
from benchmarks.servers import Wheelgate
from benchmarks.width.lab import Figure
from wheelgate.gateway.cli import cli


def commands(group: click.Group = cli) -> Iterator[str]:
    """The whole name of each, such as `token list`."""
    context = click.Context(group)
    for name in group.list_commands(context):
        _, command, _ = group.resolve_command(context, [name])
        if isinstance(command, click.Group):
            yield from (f"{name} {inner}" for inner in commands(command))
        else:
            yield name


class Stopwatch:
    """Makes a figure of each command or request, and remembers which it has seen."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self.printed = ""
        """By the last command."""
        self._session = session
        self._untimed = set(commands())
        self._names = sorted(self._untimed)
        self._requests: set[str] = set()

    def name_of(self, line: str) -> str:
        name = next((name for name in self._names if f"{line} ".startswith(f"{name} ")), None)
        require(name, f"`{line}` is no command")
        return name

    def figure(self, line: str, seconds: float, note: str = "") -> Figure:
        """Labelled with the command's name and the options that change its work."""
        self._untimed.discard(name := self.name_of(line))
        flags = re.findall(r" --(?:keep|since|[a-z-]+(?= --|$))", line)
        return Figure(f"`{name}{''.join(flags)}`{note and ', '}{note}", seconds * 1000, "ms")

    async def command(
        self, where: Wheelgate | dict[str, str], line: str, note: str = "", expect: str = ""
    ) -> Figure:
        """Beside a server's store, or with no store and these variables."""
        started, words = time.perf_counter(), shlex.split(line)
        if isinstance(where, Wheelgate):
            self.printed = await where.command(*words)
        else:
            program = programs("wheelgate") / "wheelgate"
            self.printed = await run(program, *words, env=isolated(**where))
        require(expect in self.printed, f"`{line}` printed {self.printed[:200]!r}")
        return self.figure(line, time.perf_counter() - started, note)

    async def request(
        self, origin: str, headers: Headers, line: str, body: object = None, **options: object
    ) -> Figure:
        """`line` is a path, with the method before it unless that is GET."""
        method, _, path = line.rpartition(" ")
        method, data = method or "GET", None if body is None else json.dumps(body)
        headers = {**HTML_PAGE, **headers, "Content-Type": "application/json"}
        started = time.perf_counter()
        async with self._session.request(
            method, origin + path, headers=headers, data=data, allow_redirects=False, **options
        ) as response:
            wire = await response.read()
        answer = Answer(path, response.headers, wire, time.perf_counter() - started)
        require(response.status < 300, f"{line} gave {response.status}: {answer.body[:200]!r}")
        self._requests.add(f"{method} {urlsplit(path).path}")
        label = re.sub(r"[\w.-]+-py3-none-any\.whl", "F", re.sub(r"\d{4}(-\d\d)+", "D", line))
        return Figure(f"`{label.replace('/-/api/indexes/', '…/')}`", answer.seconds * 1000, "ms")

    def require_all(self, openapi: dict) -> None:
        """Every command, and every operation of the API."""
        untimed = sorted(self._untimed)
        for path, methods in openapi["paths"].items():
            for method in methods:
                call = f"{method.upper()} {path}"
                pattern = re.compile(re.sub(r"\{\w+}", "[^/]+", call))
                if not any(map(pattern.fullmatch, self._requests)):
                    untimed.append(call)
        require(not untimed, f"These have no row: {', '.join(untimed)}")
