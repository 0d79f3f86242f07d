"""wheelgate unpin"""

import click

from wheelgate.core.names import normalise
from wheelgate.gateway.cli.base import Command
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import echo, json_option, print_json
from wheelgate.gateway.cli.store_runner import with_store
from wheelgate.services import pins


@click.command(cls=Command, epilog="Example: wheelgate unpin torch torchvision")
@click.argument("projects", nargs=-1, metavar="[PROJECT]...")
@click.option("--all", "everything", is_flag=True, help="Every project.")
@click.option("--index", metavar="INDEX", help="Only in this index and its layers.")
@json_option
def unpin(projects: tuple[str, ...], everything: bool, index: str | None, as_json: bool) -> None:
    """Let prefetched or imported files be evicted again."""
    if bool(projects) == everything:
        raise click.UsageError("Give either some projects or --all")
    names = list(map(normalise, projects))
    count = with_store(
        lambda settings, store: pins.unpin(store.db, settings.graph, caller(), index, names)
    )
    if as_json:
        print_json({"unpinned": count})
    else:
        echo(f"Unpinned {count} files")
