"""wheelgate bundle status"""

from datetime import timedelta

import click

from wheelgate.airgap.bundles import status as imports
from wheelgate.gateway.cli.base import Command, StoreUse
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import echo, json_option, print_json, print_table
from wheelgate.gateway.cli.store_runner import with_store

HEADINGS = "Source", "Bundle", "Imported", "Exported", "Age", "Signed by", "Withdrawn", "Blocks"


@click.command(cls=Command, store=StoreUse.REQUIRES, epilog="Example: wheelgate bundle status")
@json_option
def status(as_json: bool) -> None:
    """Show the last bundle imported from each gateway, and its age."""
    sources = with_store(lambda _, store: imports.last_imports(store.db, caller()))
    if as_json:
        print_json(sources)
    elif not sources:
        echo("No bundle has been imported")
    else:
        rows = (
            (
                *(s.source[:12], s.id[:12], (s.imported or "unknown")[:19], s.created[:19]),
                *(timedelta(seconds=s.age_seconds), " ".join(s.signers), s.withdrawals, s.blocks),
            )
            for s in sources
        )
        print_table(HEADINGS, rows)
