"""wheelgate apply, and wheelgate settings"""

from typing import BinaryIO

import click

from wheelgate.config.document import MAX_DOCUMENT
from wheelgate.core.errors import Invalid, TooLarge
from wheelgate.gateway.cli.app_runner import with_app
from wheelgate.gateway.cli.base import Command, Group, StoreUse
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import echo, json_option, print_json, print_table
from wheelgate.services.settings.applied import SettingsChange

dry_run_option = click.option("--dry-run", is_flag=True, help="Show the change, and make none.")
force_option = click.option(
    "--force", is_flag=True, help="Go on though it frees names or leaves files unserved."
)


@click.command(cls=Command, epilog="Example: wheelgate apply indexes.toml --dry-run")
@click.argument("file", type=click.File("rb"))
@dry_run_option
@force_option
@json_option
def apply(file: BinaryIO, dry_run: bool, force: bool, as_json: bool) -> None:
    """Put a file's indexes, roles and webhooks in force on every node."""
    if len(data := file.read(MAX_DOCUMENT + 1)) > MAX_DOCUMENT:
        raise TooLarge(f"The settings are larger than {MAX_DOCUMENT}")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Invalid(
            "The settings are not UTF-8; save them as UTF-8 (PowerShell's > writes UTF-16)"
        ) from error
    change = with_app(
        lambda app: app.applied.apply(caller(), text, dry_run, force), own_settings=True
    )
    _print_change(change, dry_run, as_json)


@click.group(cls=Group, epilog="Example: wheelgate settings history")
def settings() -> None:
    """Show the applied settings and their history, and roll them back."""


@settings.command(store=StoreUse.REQUIRES, epilog="Example: wheelgate settings show > indexes.toml")
@click.argument("revision", type=int, required=False)
@json_option
def show(revision: int | None, as_json: bool) -> None:
    """Print the settings in force, or an earlier revision, as TOML."""
    view = with_app(lambda app: app.applied.show(caller(), revision), own_settings=True)
    if as_json:
        print_json(view)
    else:
        echo(f"# Revision {view.revision} ({view.source})\n{view.document.rstrip()}")


@settings.command(store=StoreUse.REQUIRES, epilog="Example: wheelgate settings history")
@json_option
def history(as_json: bool) -> None:
    """List the revisions, newest first."""
    found = with_app(lambda app: app.applied.history(caller()), own_settings=True)
    if as_json:
        print_json(found)
    else:
        rows = ((each.revision, f"{each.at[:19]}Z", each.by, each.summary) for each in found)
        print_table(("Revision", "At", "By", "Change"), rows)


@settings.command(store=StoreUse.REQUIRES, epilog="Example: wheelgate settings rollback 3")
@click.argument("revision", type=int)
@dry_run_option
@force_option
@json_option
def rollback(revision: int, dry_run: bool, force: bool, as_json: bool) -> None:
    """Apply an earlier revision again, as a new one."""
    change = with_app(
        lambda app: app.applied.rollback(caller(), revision, dry_run, force), own_settings=True
    )
    _print_change(change, dry_run, as_json)


def _print_change(change: SettingsChange, dry_run: bool, as_json: bool) -> None:
    if as_json:
        print_json(change)
        return
    if change.difference:
        echo(f"{change.difference}\n")
    for text in change.consequences:
        echo(f"* {text}{' (needs --force)' * (dry_run and text in change.needs_force)}")
    if change.applied:
        echo(f"Applied revision {change.revision}")
    elif dry_run:
        echo("The settings are good; nothing was applied")
    else:
        echo(f"Nothing to change: this is revision {change.revision}")
