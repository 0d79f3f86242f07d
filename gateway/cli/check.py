"""wheelgate check"""

import click

from wheelgate.gateway.cli.app_runner import with_app
from wheelgate.gateway.cli.base import Command, StoreUse
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import echo, json_option, print_json, print_problems, progress_bar
from wheelgate.services.maintenance.check import check_store


@click.command(cls=Command, store=StoreUse.REQUIRES, epilog="Example: wheelgate check --repair")
@click.option("--repair", is_flag=True, help="Fetch again what can be, and remove unused blobs.")
@json_option
def check(repair: bool, as_json: bool) -> None:
    """Check the database against every stored byte. Exits 1 if a fault remains."""
    with progress_bar("Files") as show:
        report = with_app(
            lambda app: check_store(app.store, app.indexes, caller(), repair, show),
            offline=not repair or None,
        )
    if as_json:
        print_json(report)
    else:
        for line in report.repaired:
            echo(f"Repaired: {line}")
        echo(
            f"Checked {report.files} files and {report.pages} pages: {len(report.faults)} faults, "
            f"{report.unused} unused blobs{' removed' if repair else ''}"
        )
    print_problems(report.faults)
