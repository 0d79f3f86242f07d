"""wheelgate bundle verify"""

from pathlib import Path

import click

from wheelgate.airgap.bundles import reader
from wheelgate.gateway.cli.base import Command
from wheelgate.gateway.cli.bundle_summary import describe
from wheelgate.gateway.cli.options import require_option, trust_option
from wheelgate.gateway.cli.output import json_option, print_json, progress_bar


@click.command(
    cls=Command, epilog="Example: wheelgate bundle verify week1.tar --trust transfer.pub"
)
@click.argument("file", type=Path)
@trust_option
@require_option
@json_option
def verify(file: Path, trust: tuple[Path, ...], require: int, as_json: bool) -> None:
    """Check a bundle's signature and every byte. It needs no data directory."""
    with progress_bar("Bytes") as show:
        summary = reader.verify(file, trust, show, require)
    if as_json:
        print_json(summary)
    else:
        click.echo(f"Verified {describe(summary)}, signed by {', '.join(summary.signers)}")
