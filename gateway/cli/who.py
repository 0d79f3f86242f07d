"""wheelgate who"""

import click

from wheelgate.gateway.cli.base import Command, StoreUse
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import echo, json_option, print_json, print_table
from wheelgate.gateway.cli.store_runner import with_store
from wheelgate.services.history.records import DownloadHistory


@click.command(cls=Command, store=StoreUse.REQUIRES, epilog="Example: wheelgate who left-pad 1.3.0")
@click.argument("project")
@click.argument("version", required=False)
@click.option("--since", metavar="WHEN", help="A duration such as 7d, or a date or time.")
@json_option
def who(project: str, version: str | None, since: str | None, as_json: bool) -> None:
    """List who downloaded a project."""
    found = with_store(
        lambda settings, store: DownloadHistory(store.db, settings.download_history).who(
            caller(), project, version, since
        )
    )
    if as_json:
        print_json(found)
    elif found.who:
        rows = (
            (w.name, w.address, w.version, w.layer, f"{w.first[:19]}Z", f"{w.last[:19]}Z", w.via)
            for w in found.who
        )
        print_table(("Who", "Address", "Version", "Layer", "First", "Last", "Via"), rows)
    else:
        echo(f"No download is recorded since {found.since[:19]}Z")
