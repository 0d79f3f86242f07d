"""wheelgate bundle import"""

from pathlib import Path

import click

from wheelgate.airgap.bundles.importer import import_bundle
from wheelgate.gateway.cli.app_runner import with_app
from wheelgate.gateway.cli.base import Command, StoreUse
from wheelgate.gateway.cli.bundle_summary import describe
from wheelgate.gateway.cli.options import require_option, trust_option
from wheelgate.gateway.cli.output import json_option, print_json, progress_bar


@click.command(
    "import",
    cls=Command,
    store=StoreUse.CREATES,
    epilog="Example: wheelgate bundle import week1.tar --trust transfer.pub",
)
@click.argument("file", type=Path)
@trust_option
@require_option
@json_option
def import_(file: Path, trust: tuple[Path, ...], require: int, as_json: bool) -> None:
    """Check a bundle, and apply all of it or none."""
    with progress_bar("Bytes") as show:
        done = with_app(
            lambda app: import_bundle(app.store, app.indexes, file, trust, show, require),
            offline=True,
        )
    if as_json:
        print_json(done)
    else:
        verb = "Imported" if done.is_new else "Already imported"
        click.echo("\n".join([f"{verb} {describe(done.bundle)}", *done.notes]))
