"""wheelgate bundle sign"""

from pathlib import Path

import click

from wheelgate.airgap.bundles import signing
from wheelgate.gateway.cli.base import Command
from wheelgate.gateway.cli.bundle_summary import describe
from wheelgate.gateway.cli.options import optional_trust_option
from wheelgate.gateway.cli.output import json_option, print_json, progress_bar


@click.command(cls=Command, epilog="Example: wheelgate bundle sign week1.tar --key security.key")
@click.argument("file", type=Path)
@click.option("--key", required=True, type=Path, metavar="FILE", help="The private key.")
@optional_trust_option
@json_option
def sign(file: Path, key: Path, trust: tuple[Path, ...], as_json: bool) -> None:
    """Check every byte of a bundle, and countersign it. It needs no data directory."""
    with progress_bar("Bytes") as show:
        done = signing.sign(file, key, trust, show)
    if as_json:
        print_json(done)
        return
    verb = "signed" if done.is_new else "had already signed"
    click.echo(f"Key {done.key} {verb} {describe(done.bundle)}")
    if done.is_new:
        click.echo(f"The signature is in {done.changed}")
    if not trust:
        click.echo("Who exported it was not checked; --trust does that")
