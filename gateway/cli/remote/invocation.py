"""Running a client's command line on the server, with no way to the server's files or variables."""

import copy
import io
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import click

from wheelgate.core import VERSION
from wheelgate.core.errors import Invalid, WheelgateError
from wheelgate.gateway.cli import cli
from wheelgate.gateway.cli.caller import NotSent
from wheelgate.gateway.cli.output import echo
from wheelgate.gateway.cli.remote import places
from wheelgate.gateway.cli.remote.root import find
from wheelgate.gateway.command_messages import CommandCall, CommandOutput

ReadFile = Callable[[str], bytes]


class _SentFile(click.File):
    """A file that the client read."""

    def __init__(self, original: click.File, read: ReadFile) -> None:
        super().__init__(original.mode, original.encoding, original.errors)
        self._read = read

    def convert(self, value: Any, param: Any, ctx: Any) -> IO[Any]:
        file = io.BytesIO(self._read(value))
        file.name = "<stdin>" if value == "-" else value
        return file if "b" in self.mode else io.TextIOWrapper(file, self.encoding, self.errors)


class _ServerPath(click.Path):
    """A path, which would be the server's."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        given = param.opts[0] if isinstance(param, click.Option) else "A path"
        raise Invalid(f"{given} cannot be given through a URL: it would name the server's files")


def invoke(call: CommandCall, read: ReadFile) -> CommandOutput:
    """Run it for the current `remote_caller`, and return how it ended."""
    try:
        _invoke(call, read)
    except NotSent as missing:
        return CommandOutput(needs_file=missing.file, needs_variable=missing.variable)
    except WheelgateError as error:
        echo(f"Error: {error}", err=True)
        return CommandOutput(exit=1)
    except click.ClickException as error:
        error.show(text := io.StringIO())
        echo(text.getvalue(), nl=False, err=True)
        if call.version not in (None, VERSION):
            echo(f"The server runs wheelgate {VERSION}, and this is {call.version}", err=True)
        return CommandOutput(exit=error.exit_code)
    except click.exceptions.Exit as ended:
        return CommandOutput(exit=ended.exit_code)
    except SystemExit as ended:
        return CommandOutput(exit=ended.code if isinstance(ended.code, int) else 1)
    return CommandOutput(exit=0)


def _invoke(call: CommandCall, read: ReadFile) -> None:
    name, rest = places.split(call.arguments)
    if name.startswith("-"):
        raise Invalid("The arguments must begin with a command's name")
    command, parent = find(cli, click.Context(cli, info_name="wheelgate"), name)
    if name not in places.REMOTE:
        raise Invalid(places.why_not_remote(name))
    command = copy.copy(command)
    command.params = [_confined(param, read) for param in command.params]
    own_help = click.Option(
        ["--help"], is_flag=True, is_eager=True, expose_value=False, callback=_help
    )
    command.get_help_option = lambda ctx: own_help  # type: ignore[method-assign]
    with command.make_context(name.rpartition(" ")[2], rest, parent) as context:
        command.invoke(context)


def _help(context: click.Context, _: click.Parameter, is_given: bool) -> None:
    """click's own would print on the server."""
    if is_given:
        echo(context.get_help())
        context.exit()


def _confined(param: click.Parameter, read: ReadFile) -> click.Parameter:
    param = copy.copy(param)
    param.envvar = None
    kind = param.type
    if isinstance(kind, click.File) and kind.mode in ("r", "rb"):
        param.type = _SentFile(kind, read)
    elif isinstance(kind, click.File | click.Path) or getattr(kind, "func", None) is Path:
        param.type = _ServerPath()
    return param
