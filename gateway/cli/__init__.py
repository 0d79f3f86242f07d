"""The command line. Its modules import the product inside their commands, so --help is quick."""

import gc

import click

from config import VERSION
from config.errors import WheelgateError
from gateway.cli import air_gap, explain, mirror, releases, serve, token, upkeep
from gateway.cli.base import Group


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
    *upkeep.COMMANDS,
    *air_gap.COMMANDS,
):
    cli.add_command(_command)


def main() -> None:
    gc.set_threshold(1_000_000)  # Imports make many objects and no garbage; see tuning.settle.
    try:
        cli(prog_name="wheelgate")
    except WheelgateError as error:
        click.echo(f"Error: {error}", err=True)
        raise SystemExit(1) from None
