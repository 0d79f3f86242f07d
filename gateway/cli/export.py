"""wheelgate export"""

from pathlib import Path

import click

from wheelgate.gateway.cli.app_runner import with_app
from wheelgate.gateway.cli.base import Command, StoreUse
from wheelgate.gateway.cli.output import json_option, print_json, print_problems, progress_bar
from wheelgate.services.static_export.exporter import export_index


@click.command(
    cls=Command,
    store=StoreUse.REQUIRES,
    epilog="Example: wheelgate export main /srv/mirror --base-url https://mirror.example",
)
@click.argument("index")
@click.argument("directory", type=Path)
@click.option(
    "--base-url", metavar="URL", help="Where the tree is served. Adds what bandersnatch needs."
)
@click.option("--copy", is_flag=True, help="Copy new files, and make no hard links to the store.")
@json_option
def export(index: str, directory: Path, base_url: str | None, copy: bool, as_json: bool) -> None:
    """Write an index as a static tree for a web server. Exits 1 if something was left out."""
    with progress_bar("Projects") as show:
        report = with_app(
            lambda app: export_index(
                *(app.settings, app.store, app.access, index, directory, show),
                url=base_url,
                may_link=not copy,
            )
        )
    if as_json:
        print_json(report)
    else:
        click.echo(
            f"The tree has {report.files} files of {report.projects} projects; "
            f"{report.added} were added and {report.removed} removed"
        )
    if private := report.private:
        click.echo(
            f"The tree holds {len(private)} private projects, such as {private[0]}. "
            "It checks no tokens: whoever can read it can install them",
            err=True,
        )
    print_problems(report.problems)
