"""The client of a remote command. It uses urllib, since aiohttp is slow to load."""

import os
import re
import sys
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from http.client import HTTPException, HTTPResponse
from itertools import pairwise
from pathlib import Path

import click
import msgspec

from wheelgate.core import VERSION
from wheelgate.core.errors import Invalid, TooLarge, Unauthenticated, Unavailable, WheelgateError
from wheelgate.core.names import printable
from wheelgate.gateway.cli.gateway_url import base_of
from wheelgate.gateway.cli.output import progress_bar
from wheelgate.gateway.cli.saved_logins import SavedLogin
from wheelgate.gateway.command_messages import (
    HEARTBEAT,
    MAX_FILES,
    MAX_OUTPUT,
    CommandCall,
    CommandOutput,
)

PATIENCE = 6 * HEARTBEAT
_UNKNOWN = "the command may have done all, some or none of its work"


def run(url: str, arguments: list[str], may_send_files: bool) -> int:
    """Run the command on the server, print what it prints, and return its exit status."""
    base = base_of(url)
    token, call = _token(base), CommandCall(arguments, version=VERSION)
    while True:
        with _post(base, token, call) as response:
            last = _relay(_outputs(base, response))
        if last.exit is not None:
            return last.exit
        if not last.is_last:
            raise Unavailable(f"The answer from {base} was cut short; {_UNKNOWN}")
        if not (may_send_files and _add_input(call, last)):
            raise Invalid(f"{base} asked for a file or variable that this command does not send")


def _add_input(call: CommandCall, asked: CommandOutput) -> bool:
    """Only one that the command line names, whatever the server asks for."""
    words = [
        part
        for word in call.arguments[1:]
        for part in (word.split("=", 1) if word.startswith("--") else [word])
    ]
    if (file := asked.needs_file) and file in words and file not in call.files:
        call.files[file] = _read(file, MAX_FILES - sum(map(len, call.files.values())))
        return True
    for option, name in pairwise(words):
        if option.endswith("-env") and name == asked.needs_variable and name not in call.variables:
            if name not in os.environ:
                raise Invalid(f"{option} names {name}, which is not set")
            call.variables[name] = os.environ[name]
            return True
    return False


def _token(base: str) -> str:
    token = os.environ.get("WHEELGATE_TOKEN", "").strip() or SavedLogin(base).token
    if not token:
        raise Unauthenticated(f"Set WHEELGATE_TOKEN, or run wheelgate login {base}")
    if not re.fullmatch(r"[!-~]+", token):
        raise Invalid("WHEELGATE_TOKEN holds a space or another character that no token has")
    return token


def _read(name: str, room: int) -> bytes:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            content = file.read(room + 1)
    except OSError as error:
        raise Invalid(f"Cannot read {name}: {error.strerror}") from error
    if len(content) > room:
        raise TooLarge(f"{name} is too large: a remote command sends at most {MAX_FILES}")
    return content


def _opener(base: str) -> urllib.request.OpenerDirector:
    """It follows no redirect, and plain http takes no proxy: either would give the token away."""
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPHandler())
    if base.lower().startswith("https:"):
        opener.add_handler(urllib.request.HTTPSHandler())
        if urllib.request.getproxies_environment():
            # Imported late: few have a proxy.
            from yarl import URL

            from wheelgate.upstream.http.proxies import Proxies

            if proxy := Proxies().for_url(URL(base)):
                opener.add_handler(urllib.request.ProxyHandler({"https": str(proxy)}))
    return opener


def _post(base: str, token: str, call: CommandCall) -> HTTPResponse:
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "User-Agent": f"wheelgate/{VERSION}",
    }
    try:
        body = msgspec.json.encode(call)
    except UnicodeError as error:
        raise Invalid("An argument or variable is not UTF-8") from error
    try:
        request = urllib.request.Request(f"{base}/-/api/commands", body, headers)
        response: HTTPResponse = _opener(base).open(request, timeout=PATIENCE)
        if response.status == 200 and response.headers.get_content_type() == "application/json":
            return response
        with response:
            refusal = response.read(MAX_FILES)
    except urllib.error.URLError as error:
        raise Unavailable(f"Cannot reach {base}: {error.reason}") from error
    except (OSError, HTTPException, ValueError) as error:
        raise Unavailable(f"No answer from {base} ({printable(str(error))}); {_UNKNOWN}") from error
    if response.status not in (404, 405):
        with suppress(ValueError, KeyError, RecursionError):
            said = msgspec.json.decode(refusal, type=dict[str, str])["error"]
            raise WheelgateError(printable(said))
    if response.status >= 500:
        raise Unavailable(f"{base} answered {response.status}; {_UNKNOWN}")
    raise Invalid(
        f"{base} takes no remote commands (it answered {response.status}): it is not a gateway's "
        f"front page, or its wheelgate is older than this one, {VERSION}"
    )


def _outputs(base: str, response: HTTPResponse) -> Iterator[CommandOutput]:
    try:
        while line := response.readline(MAX_OUTPUT + 1):
            if len(line) > MAX_OUTPUT:
                raise TooLarge(f"The answer from {base} has a line over {MAX_OUTPUT}; {_UNKNOWN}")
            if item := line.strip(b"[], \r\n"):
                yield msgspec.json.decode(item, type=CommandOutput)
    except (OSError, HTTPException, ValueError, RecursionError) as error:
        how = f"stopped for {PATIENCE:g} s" if isinstance(error, TimeoutError) else "was cut short"
        raise Unavailable(f"The answer from {base} {how}; {_UNKNOWN}") from error


def _relay(outputs: Iterator[CommandOutput]) -> CommandOutput:
    """Print them, and return the last."""
    output = CommandOutput()
    show: Callable[[int, int], None] | None = None
    with ExitStack() as bar:
        for output in outputs:
            if output.progress:
                show = show or bar.enter_context(progress_bar(output.progress.label))
                show(output.progress.done, output.progress.total)
            elif (text := output.text) is not None:
                bar.close()
                show = None
                click.echo(
                    text.encode() if output.is_document else text, nl=False, err=output.is_error
                )
    return output
