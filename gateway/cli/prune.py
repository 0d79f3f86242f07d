"""wheelgate prune"""

import click

from wheelgate.gateway.cli.base import Command
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import echo, json_option, print_json
from wheelgate.gateway.cli.store_runner import with_store
from wheelgate.services import retention


@click.command(cls=Command, epilog="Example: wheelgate prune nightly --dry-run")
@click.argument("index")
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
@json_option
def prune(index: str, dry_run: bool, as_json: bool) -> None:
    """Delete old pre-releases, as keep_prereleases says. A server does this hourly."""
    rows = with_store(
        lambda settings, store: retention.prune(store.db, settings, caller(), index, dry_run)
    )
    if as_json:
        print_json({"dry_run": dry_run, "files": [row.filename for row in rows]})
    else:
        done = "Would delete" if dry_run else "Deleted"
        echo("\n".join(f"{done} {row.filename}" for row in rows) or "Nothing to delete")
