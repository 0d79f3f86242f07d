"""wheelgate purge"""

import click

from wheelgate.gateway.cli.base import Command, StoreUse
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import echo, json_option, print_json
from wheelgate.gateway.cli.store_runner import with_store
from wheelgate.services import purge as purging


@click.command(cls=Command, store=StoreUse.REQUIRES, epilog="Example: wheelgate purge left-pad 1.3")
@click.argument("project")
@click.argument("version", required=False)
@json_option
def purge(project: str, version: str | None, as_json: bool) -> None:
    """Remove a project's cached files, pinned ones too.

    They are fetched again when next asked for, unless they are blocked.
    """
    purged = with_store(lambda _, store: purging.purge(store, caller(), project, version))
    if as_json:
        print_json(purged)
    else:
        echo("\n".join(f"Purged {filename}" for filename in purged.files))
