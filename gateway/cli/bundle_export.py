"""wheelgate bundle export"""

from pathlib import Path

import click
from msgspec.structs import replace

from wheelgate.airgap.bundles import exporter
from wheelgate.airgap.prefetch.planner import parse_targets
from wheelgate.core.names import printable
from wheelgate.core.units import Size
from wheelgate.gateway.app import App
from wheelgate.gateway.cli.app_runner import with_app
from wheelgate.gateway.cli.base import Command, StoreUse
from wheelgate.gateway.cli.bundle_summary import describe
from wheelgate.gateway.cli.options import target_options
from wheelgate.gateway.cli.output import json_option, print_json, progress_bar

MIN_PART = 1024


def _part_size(text: str) -> int:
    if (size := Size.parse(text)) < MIN_PART:
        raise ValueError(f"a part must be at least {Size(MIN_PART)}")
    return size


@click.command(
    cls=Command,
    store=StoreUse.REQUIRES,
    epilog="Example: wheelgate bundle export week2.tar --key transfer.key --since week1.tar",
)
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--key", required=True, type=Path, metavar="FILE", help="The private key.")
@click.option("--since", type=Path, metavar="BUNDLE", help="An earlier bundle, or its manifest.")
@click.option("--index", "indexes", multiple=True, metavar="INDEX", help="Only these. Repeatable.")
@click.option(
    "--lock",
    "locks",
    multiple=True,
    type=Path,
    metavar="FILE",
    help="Only what this lock or requirements file needs. Repeatable.",
)
@target_options
@click.option("--split", type=_part_size, metavar="SIZE", help="Write parts of at most this size.")
@click.option("--offline", is_flag=True, help="Do not refresh the pages first.")
@json_option
def export(
    out: Path,
    key: Path,
    since: Path | None,
    indexes: tuple[str, ...],
    locks: tuple[Path, ...],
    pythons: tuple[str, ...],
    platforms: tuple[str, ...],
    split: int | None,
    offline: bool,
    as_json: bool,
) -> None:
    """Write the hosted and cached files that policy allows to one signed tar."""
    if (pythons or platforms) and not locks:
        raise click.UsageError("--python and --platform need --lock")
    targets = parse_targets(pythons, platforms) if locks else []
    options = exporter.ExportOptions(out, key, since, indexes, locks, targets, split)

    async def run(app: App) -> exporter.Exported:
        stored = app.with_settings(replace(app.settings, offline=True)).indexes
        try:
            return await exporter.export(app.store, app.indexes, stored, options, show)
        finally:
            await stored.close()

    with progress_bar("Bytes") as show:
        done = with_app(run, offline=offline or None)
    for warning in done.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
    if as_json:
        print_json(done)
    else:
        for file in done.left_out:
            verb = "Withdrew" if file.withdrawn else "Left out"
            click.echo(printable(f"{verb} {file.filename} in {file.index}: {file.reason}"))
        click.echo(f"Wrote {describe(done.bundle)}\nCarry {' '.join(done.parts)}")
        click.echo(f"Keep {done.manifest} for the next --since")
