"""wheelgate exposures"""

import click

from wheelgate.gateway.cli.base import Command, StoreUse
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import json_option, print_json, print_table
from wheelgate.gateway.cli.store_runner import with_store
from wheelgate.services.history.exposures import Exposures


@click.command(cls=Command, store=StoreUse.REQUIRES, epilog="Example: wheelgate exposures")
@click.option("--dismiss", type=int, metavar="ID", help="Dismiss this one.")
@click.option("--dismiss-all", is_flag=True, help="Dismiss all of them.")
@json_option
def exposures(dismiss: int | None, dismiss_all: bool, as_json: bool) -> None:
    """List the downloaded releases that an advisory, quarantine or block has hit."""
    if dismisses := dismiss_all or dismiss is not None:
        found = with_store(lambda _, store: Exposures(store.db).dismiss(caller(), dismiss))
    else:
        found = with_store(lambda _, store: Exposures(store.db).undismissed(caller()))
    if as_json:
        print_json(found)
    else:
        rows = ((e.id, e.project, e.version, e.who_count, e.at[:10], e.cause) for e in found)
        first = "Dismissed" if dismisses else "Id"
        print_table((first, "Project", "Version", "Clients", "Found", "Cause"), rows)
