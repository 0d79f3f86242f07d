"""wheelgate import"""

from pathlib import Path

import click

from wheelgate.core.names import printable
from wheelgate.gateway.cli.base import Command, StoreUse
from wheelgate.gateway.cli.output import json_option, print_json, print_problems, progress_bar
from wheelgate.gateway.cli.store_runner import with_store
from wheelgate.services.maintenance.importer import import_directory


@click.command(
    "import",
    cls=Command,
    store=StoreUse.CREATES,
    epilog="Example: wheelgate import local ~/packages",
)
@click.argument("index")
@click.argument("directory", type=Path)
@json_option
def import_(index: str, directory: Path, as_json: bool) -> None:
    """Host every distribution under a directory. Exits 1 if one was refused."""
    with progress_bar("Files") as show:
        report = with_store(
            lambda settings, store: import_directory(settings, store, index, directory, show)
        )
    if as_json:
        print_json(report)
    else:
        for skipped in report.skipped:
            click.echo(printable(f"Skipped {skipped.path}: {skipped.reason}"))
        click.echo(f"Added {report.added} files to {report.index}; {report.present} were there")
    print_problems(f"Refused {each.path}: {each.reason}" for each in report.refused)
