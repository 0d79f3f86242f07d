"""wheelgate import, backup and check"""

from pathlib import Path

import click

from wheelgate.gateway.cli.base import Command, Group, with_app, with_store
from wheelgate.gateway.cli.output import json_option, print_json, print_problems, progress_bar


@click.command("import", cls=Command, epilog="Example: wheelgate import local ~/packages")
@click.argument("index")
@click.argument("directory", type=Path)
@json_option
def import_(index: str, directory: Path, as_json: bool) -> None:
    """Host every distribution under a directory. Exits 1 if one was refused."""
    from wheelgate.core.names import printable
    from wheelgate.services.maintenance.importer import import_directory

    with progress_bar("Files") as show:
        report = with_store(lambda top, store: import_directory(top, store, index, directory, show))
    if as_json:
        print_json(report)
    else:
        for skipped in report.skipped:
            click.echo(printable(f"Skipped {skipped.path}: {skipped.reason}"))
        click.echo(f"Added {report.added} files to {report.index}; {report.present} were there")
    print_problems(f"Refused {each.path}: {each.reason}" for each in report.refused)


@click.group(cls=Group, epilog="Example: wheelgate backup create /backups/wheelgate")
def backup() -> None:
    """Copy the whole store to a directory, and back."""


@backup.command(epilog="Example: wheelgate backup create /backups/wheelgate")
@click.argument("directory", type=Path, metavar="DIR")
@json_option
def create(directory: Path, as_json: bool) -> None:
    """Make a backup, or bring one up to date. Exits 1 if a stored file is damaged."""
    from wheelgate.core.units import Size
    from wheelgate.services.maintenance.backup import create_backup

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


@backup.command(epilog="Example: wheelgate backup restore /backups/wheelgate")
@click.argument("directory", type=Path, metavar="DIR")
@click.option("--partial", is_flag=True, help="Go on though files are missing or damaged.")
@json_option
def restore(directory: Path, partial: bool, as_json: bool) -> None:
    """Fill an empty store from a backup."""
    from wheelgate.services.maintenance.backup import restore_backup

    with progress_bar("Files") as show:
        report = with_store(lambda _, store: restore_backup(store, directory, partial, show))
    if as_json:
        print_json(report)
    else:
        click.echo(f"Restored {report.rows} rows and {report.copied} files")
    print_problems(f"Not restored, being missing or damaged: {name}" for name in report.lost)


@click.command(cls=Command, epilog="Example: wheelgate check --repair")
@click.option("--repair", is_flag=True, help="Fetch again what can be, and remove unused blobs.")
@json_option
def check(repair: bool, as_json: bool) -> None:
    """Check the database against every stored byte. Exits 1 if a fault remains."""
    from wheelgate.services.maintenance.check import check_store

    with progress_bar("Files") as show:
        report = with_app(
            lambda app: check_store(app.store, app.indexes, repair, show),
            offline=not repair or None,
        )
    if as_json:
        print_json(report)
    else:
        for line in report.repaired:
            click.echo(f"Repaired: {line}")
        click.echo(
            f"Checked {report.files} files and {report.pages} pages: {len(report.faults)} faults, "
            f"{report.unused} unused blobs{' removed' if repair else ''}"
        )
    print_problems(report.faults)


COMMANDS: list[click.Command] = [import_, backup, check]
