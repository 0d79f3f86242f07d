"""wheelgate backup"""

from pathlib import Path

import click

from wheelgate.core.units import Size
from wheelgate.gateway.cli.base import Group, StoreUse
from wheelgate.gateway.cli.output import json_option, print_json, print_problems, progress_bar
from wheelgate.gateway.cli.store_runner import with_store
from wheelgate.services.maintenance.backup import create_backup, restore_backup


@click.group(cls=Group, epilog="Example: wheelgate backup create /backups/wheelgate")
def backup() -> None:
    """Copy the whole store to a directory, and back."""


@backup.command(
    store=StoreUse.REQUIRES, epilog="Example: wheelgate backup create /backups/wheelgate"
)
@click.argument("directory", type=Path, metavar="DIR")
@json_option
def create(directory: Path, as_json: bool) -> None:
    """Make a backup, or bring one up to date. Exits 1 if a stored file is damaged."""
    with progress_bar("Files") as show:
        report = with_store(lambda _, store: create_backup(store, directory, show))
    if as_json:
        print_json(report)
    else:
        click.echo(
            f"Backed up {report.rows} rows and {report.files} files; "
            f"copied {report.copied} ({Size(report.copied_bytes)})"
        )
    print_problems(f"Not in the backup, being missing or damaged: {name}" for name in report.lost)


@backup.command(
    store=StoreUse.CREATES, epilog="Example: wheelgate backup restore /backups/wheelgate"
)
@click.argument("directory", type=Path, metavar="DIR")
@click.option("--partial", is_flag=True, help="Go on though files are missing or damaged.")
@json_option
def restore(directory: Path, partial: bool, as_json: bool) -> None:
    """Restore a backup into an empty store."""
    with progress_bar("Files") as show:
        report = with_store(lambda _, store: restore_backup(store, directory, partial, show))
    if as_json:
        print_json(report)
    else:
        click.echo(f"Restored {report.rows} rows and {report.copied} files")
    print_problems(f"Not restored, being missing or damaged: {name}" for name in report.lost)
