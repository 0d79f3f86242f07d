"""wheelgate misses"""

import click

from wheelgate.airgap.misses import as_requirements, clear_misses, outstanding
from wheelgate.gateway.cli.app_runner import with_app
from wheelgate.gateway.cli.base import Command
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import echo, json_option, print_json
from wheelgate.gateway.cli.store_runner import with_store


@click.command(cls=Command, epilog="Example: wheelgate misses > wanted.txt")
@click.option("--clear", is_flag=True, help="Forget them, after printing them.")
@json_option
def misses(clear: bool, as_json: bool) -> None:
    """Print what was asked for while offline and is still missing, as a requirements file."""
    missing = with_app(lambda app: outstanding(app.store.db, app.indexes, caller()), offline=True)
    if as_json:
        print_json(missing)
    else:
        echo(as_requirements(missing), nl=False)
    if clear:
        with_store(lambda _, store: clear_misses(store.db, caller()))
