"""wheelgate prefetch"""

from pathlib import Path

import click

from wheelgate.airgap.prefetch import planner
from wheelgate.core.names import printable
from wheelgate.core.units import Size
from wheelgate.formats.selection import Selection
from wheelgate.gateway.cli.app_runner import with_app
from wheelgate.gateway.cli.base import Command, StoreUse
from wheelgate.gateway.cli.options import target_options
from wheelgate.gateway.cli.output import json_option, print_json, print_problems, progress_bar


@click.command(
    cls=Command,
    store=StoreUse.CREATES,
    epilog="Example: wheelgate prefetch uv.lock --python 3.12 --platform linux",
)
@click.argument("files", nargs=-1, required=True, type=Path, metavar="PATH...")
@click.option("--index", metavar="INDEX", help="Fetch through this index. [default: the default]")
@target_options
@click.option(
    "--extra", "extras", multiple=True, metavar="NAME", help="Only this extra. Repeatable."
)
@click.option("--no-extras", is_flag=True, help="No extra. [default: all]")
@click.option(
    "--group", "groups", multiple=True, metavar="NAME", help="Only this group. Repeatable."
)
@click.option("--no-groups", is_flag=True, help="No dependency group. [default: all]")
@click.option("--universal", is_flag=True, help="Add the metadata to lock for all platforms.")
@click.option("--check", is_flag=True, help="Fetch nothing; say what is missing.")
@json_option
def prefetch(
    files: tuple[Path, ...],
    index: str | None,
    pythons: tuple[str, ...],
    platforms: tuple[str, ...],
    extras: tuple[str, ...],
    no_extras: bool,
    groups: tuple[str, ...],
    no_groups: bool,
    universal: bool,
    check: bool,
    as_json: bool,
) -> None:
    """Fetch and pin all that a project needs. Exits 1 if anything is missing.

    Each PATH is a project's directory, a lock file (uv, Poetry, PDM, Pipenv, pixi or pylock.toml),
    a requirements file, pyproject.toml, setup.cfg, environment.yml or a PEP 723 script.
    """
    if (extras and no_extras) or (groups and no_groups):
        raise click.UsageError("Give --extra or --no-extras, and --group or --no-groups, not both")
    selection = Selection(() if no_extras else extras or None, () if no_groups else groups or None)
    targets = planner.parse_targets(pythons, platforms)
    with progress_bar("Files") as show:
        report = with_app(
            lambda app: planner.prefetch(
                app.store, app.indexes, index, files, targets, show, selection, universal
            ),
            offline=check or None,
        )
    if as_json:
        print_json(report)
    else:
        for target in report.parts:
            stored = "cached" if target is not report.universal else "metadata files"
            click.echo(
                f"{target.target}: {len(target.files)} {stored}, {len(target.missing)} missing"
            )
        for note in sorted({note for target in report.targets for note in target.notes}):
            click.echo(f"Note: {printable(note)}")
        if not check:
            click.echo(f"Fetched {report.fetched_files} files ({Size(report.fetched_bytes)})")
    print_problems(report.missing_lines)
