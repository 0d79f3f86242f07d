"""wheelgate serve"""

import click

from wheelgate.gateway.cli.base import Command
from wheelgate.gateway.server.runtime import restart_lean


@click.command(cls=Command, epilog="Example: wheelgate serve --host 0.0.0.0 --port 8381")
@click.option("--host", help="The address to listen on. [default: 127.0.0.1]")
@click.option("--port", type=int, help="The port to listen on. [default: 8381]")
@click.option("--upstream", metavar="URL", help="A Simple API to cache in place of PyPI.")
@click.option("--workers", type=int, metavar="N", help="How many processes serve. [default: 1]")
@click.option("--offline", is_flag=True, default=None, help="Make no outbound connection.")
def serve(**flags: object) -> None:
    """Run the gateway."""
    given = click.get_current_context().meta
    restart_lean(flags | {name: given.get(f"wheelgate.{name}") for name in ("config", "data_dir")})
    # Imported late: the call above usually replaces this process.
    from wheelgate.gateway.cli.settings import settings_source
    from wheelgate.gateway.server.process import run

    run(settings_source(**flags))
