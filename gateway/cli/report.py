"""wheelgate report"""

import click

from wheelgate.gateway.app import App
from wheelgate.gateway.cli.app_runner import with_app
from wheelgate.gateway.cli.base import Command, StoreUse
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import echo, print_table
from wheelgate.services.history import report as reports
from wheelgate.services.history.records import DownloadHistory
from wheelgate.services.history.report_formats import HEADINGS, cells, encode


@click.command(
    cls=Command, store=StoreUse.REQUIRES, epilog="Example: wheelgate report --format csv"
)
@click.option("--index", metavar="INDEX", help="Only what came through or from this index.")
@click.option("--since", metavar="WHEN", help="A duration, or a date or time. [default: 30d]")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv", "cyclonedx"]),
    default="table",
    help="[default: table]",
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def report(index: str | None, since: str | None, form: str, as_json: bool) -> None:
    """List what is in use, with licences and advisories."""

    async def make(app: App) -> reports.UseReport:
        history = DownloadHistory(app.store.db, app.settings.download_history)
        return await reports.report(app.store, app.indexes, history, caller(), index, since)

    made, form = with_app(make), "json" if as_json else form
    if form == "table":
        print_table(HEADINGS, map(cells, made.releases))
    else:
        echo(encode(made, form)[0], nl=form != "csv")
