"""wheelgate key"""

import click

from wheelgate.airgap.bundles.keys import create_key
from wheelgate.gateway.cli.base import Group
from wheelgate.gateway.cli.output import json_option, print_json


@click.group(cls=Group, epilog="Example: wheelgate key create transfer")
def key() -> None:
    """Make the keys that sign bundles."""


@key.command(epilog="Example: wheelgate key create transfer")
@click.argument("name")
@json_option
def create(name: str, as_json: bool) -> None:
    """Write NAME.key, which signs, and NAME.pub, which the far side trusts."""
    private, public, fingerprint = create_key(name)
    if as_json:
        print_json({"private": str(private), "public": str(public), "fingerprint": fingerprint})
    else:
        click.echo(f"Wrote {private} (keep it secret) and {public}, fingerprint {fingerprint}")
