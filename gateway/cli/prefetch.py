"""wheelgate prefetch, unpin and misses, and the list of all commands for air gaps and keeping."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from wheelgate.gateway.cli import bundle, maintenance
from wheelgate.gateway.cli.base import Command, with_app, with_store
from wheelgate.gateway.cli.bundle import target_options
from wheelgate.gateway.cli.output import json_option, print_json, print_problems, progress_bar

if TYPE_CHECKING:
    from wheelgate.config.settings import Settings
    from wheelgate.store.store import Store


@click.command(
    cls=Command, epilog="Example: wheelgate prefetch uv.lock --python 3.12 --platform linux"
)
@click.argument("files", nargs=-1, required=True, type=Path, metavar="FILE...")
@click.option("--index", metavar="INDEX", help="Fetch through this index. [default: the default]")
@target_options
@click.option("--check", is_flag=True, help="Fetch nothing; say what is missing.")
@json_option
def prefetch(
    files: tuple[Path, ...],
    index: str | None,
    pythons: tuple[str, ...],
    platforms: tuple[str, ...],
    check: bool,
    as_json: bool,
) -> None:
    """Fetch and pin all that a project needs. Exits 1 if anything is missing.

    Each FILE is a requirements file, pyproject.toml, uv.lock, poetry.lock or pylock.toml.
    """
    from wheelgate.airgap.prefetch import planner as work
    from wheelgate.core.names import printable
    from wheelgate.core.units import Size

    targets = work.parse_targets(pythons, platforms)
    with progress_bar("Files") as show:
        report = with_app(
            lambda app: work.prefetch(app.store, app.indexes, index, files, targets, show),
            offline=check or None,
        )
    if as_json:
        print_json(report)
    else:
        for target in report.targets:
            click.echo(f"{target.target}: {len(target.files)} held, {len(target.missing)} missing")
        for note in sorted({note for target in report.targets for note in target.notes}):
            click.echo(f"Note: {printable(note)}")
        if not check:
            click.echo(f"Fetched {report.fetched_files} files ({Size(report.fetched_bytes)})")
    print_problems(report.gaps)


@click.command(cls=Command, epilog="Example: wheelgate unpin torch torchvision")
@click.argument("projects", nargs=-1, metavar="[PROJECT]...")
@click.option("--all", "everything", is_flag=True, help="Every project.")
@click.option("--index", metavar="INDEX", help="Only in this index and its layers.")
@json_option
def unpin(projects: tuple[str, ...], everything: bool, index: str | None, as_json: bool) -> None:
    """Let prefetched or imported files be evicted again."""
    from wheelgate.core.errors import NotFound
    from wheelgate.core.names import normalise
    from wheelgate.store.tables import pins

    if bool(projects) == everything:
        raise click.UsageError("Give either some projects or --all")
    names = list(map(normalise, projects))

    async def work(settings: "Settings", store: "Store") -> int:
        if index and index not in settings.index:
            raise NotFound(f"There is no index named {index!r}")
        layers = settings.graph.tree(index) if index else list(settings.index)
        return await store.db.write(pins.unpin, layers, names)

    count = with_store(work)
    if as_json:
        print_json({"unpinned": count})
    else:
        click.echo(f"Unpinned {count} files")


@click.command(cls=Command, epilog="Example: wheelgate misses > wanted.txt")
@click.option("--clear", is_flag=True, help="Forget them, after printing them.")
@json_option
def misses(clear: bool, as_json: bool) -> None:
    """Print what was asked for while offline and is still lacking, as a requirements file."""
    from wheelgate.airgap.misses import as_requirements, outstanding
    from wheelgate.store.tables import misses as recorded

    wanted = with_app(lambda app: outstanding(app.store.db, app.indexes), offline=True)
    if as_json:
        print_json(wanted)
    else:
        click.echo(as_requirements(wanted), nl=False)
    if clear:
        with_store(lambda _, store: store.db.write(recorded.clear))


COMMANDS: list[click.Command] = [prefetch, unpin, misses, *bundle.COMMANDS, *maintenance.COMMANDS]
