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
from wheelgate.gateway.cli.bundle_review import format_option, print_review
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
@click.argument("out", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--key", type=Path, metavar="FILE", help="The private key.")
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
@click.option("--dry-run", is_flag=True, help="List what it would carry. Needs no OUT or --key.")
@format_option
@json_option
def export(
    out: Path | None,
    key: Path | None,
    since: Path | None,
    indexes: tuple[str, ...],
    locks: tuple[Path, ...],
    pythons: tuple[str, ...],
    platforms: tuple[str, ...],
    split: int | None,
    offline: bool,
    dry_run: bool,
    form: str | None,
    as_json: bool,
) -> None:
    """Write the hosted and cached files that policy allows to one signed tar."""
    if (pythons or platforms) and not locks:
        raise click.UsageError("--python and --platform need --lock")
    targets = parse_targets(pythons, platforms) if locks else []
    options = exporter.ExportOptions(since, indexes, locks, targets)
    to = exporter.Destination(out, key, split) if out and key and not dry_run else None
    if not (to or dry_run):
        raise click.UsageError("Give OUT and --key, or --dry-run")
    if form and not dry_run:
        raise click.UsageError("--format needs --dry-run")

    async def run(app: App) -> exporter.Exported | exporter.Preview:
        stored = app.with_settings(replace(app.settings, offline=True)).indexes
        try:
            if to is None:
                return await exporter.preview(app.store, app.indexes, stored, options)
            return await exporter.export(app.store, app.indexes, stored, options, to, show)
        finally:
            await stored.close()

    with progress_bar("Bytes") as show:
        done = with_app(run, offline=offline or None)
    for warning in done.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
    lines = [
        printable(
            f"{'Withdrew' if f.withdrawn else 'Left out'} {f.filename} in {f.index}: {f.reason}"
        )
        for f in done.left_out
        if to or not f.withdrawn
    ]
    if isinstance(done, exporter.Preview):
        summary = done.review.bundle
        lines.append(
            f"Nothing was written. It would carry {summary.files} files in {Size(summary.size)}"
        )
        print_review(done.review, "json" if as_json else form or "table", lines)
    elif as_json:
        print_json(done)
    else:
        click.echo("\n".join([*lines, f"Wrote {describe(done.bundle)}"]))
        click.echo(f"Carry {' '.join(done.parts)}\nKeep {done.manifest} for the next --since")
