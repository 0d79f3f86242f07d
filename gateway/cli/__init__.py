"""The command line. Its modules import the product inside their commands, so --help is quick."""

import gc

import click

from wheelgate.core import VERSION
from wheelgate.core.errors import WheelgateError
from wheelgate.gateway.cli import config, explain, mirror, prefetch, releases, serve, token
from wheelgate.gateway.cli.base import Group


@click.group(cls=Group, epilog="Example: wheelgate serve")
@click.version_option(VERSION, prog_name="wheelgate")
def cli() -> None:
    """A PyPI gateway: cache PyPI, host private packages, and merge the two safely."""


for _command in (
    serve.serve,
    token.token,
    mirror.mirror,
    explain.explain,
    *releases.COMMANDS,
    *config.COMMANDS,
    *prefetch.COMMANDS,
):
    cli.add_command(_command)


def main() -> None:
    gc.set_threshold(1_000_000)  # Imports make many objects and no garbage; see tuning.settle.
    try:
        cli(prog_name="wheelgate")
    except WheelgateError as error:
        click.echo(f"Error: {error}", err=True)
        raise SystemExit(1) from None
