"""Tables for people, JSON for scripts, and progress on long work."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import click
import msgspec

from wheelgate.core.names import printable
from wheelgate.gateway.cli.caller import remote_caller

if TYPE_CHECKING:
    from rich.progress import Progress

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def echo(message: str | bytes = "", nl: bool = True, err: bool = False) -> None:
    """`click.echo`, but to the client when the command is remote."""
    if (remote := remote_caller.get()) is None:
        click.echo(message, nl=nl, err=err)
    else:
        remote.write(
            message + b"\n" * nl if isinstance(message, bytes) else message + "\n" * nl, err
        )


def print_json(value: object) -> None:
    echo(msgspec.json.format(msgspec.json.encode(value)))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns, never wrapped, so that a line can be copied or grepped."""
    cells = [
        [" ".join(printable("" if cell is None else str(cell)).split()) for cell in row]
        for row in (headings, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    heading, *lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    echo("\n".join([click.style(heading, bold=True), *lines]))


def progress() -> "Progress":
    """Bars on standard error, shown only on a terminal."""
    # Imported late: rich is slow to load, and only a terminal needs it.
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with how much is done, out of how much."""
    if remote := remote_caller.get():
        yield partial(remote.show_progress, label)
        return
    if not sys.stderr.isatty():  # Then there is no need to load what draws it.
        yield lambda done, total: None
        return
    with progress() as bars:
        task = bars.add_task(label, total=None)
        yield lambda done, total: bars.update(task, completed=done, total=total)


def print_problems(problems: Iterable[str]) -> None:
    """Print them on standard error, and exit with 1 if there were any."""
    if lines := list(map(printable, problems)):
        echo("\n".join(lines), err=True)
        raise SystemExit(1)
