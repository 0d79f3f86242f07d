"""wheelgate key and wheelgate bundle"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from wheelgate.gateway.cli.base import Group, with_app
from wheelgate.gateway.cli.output import json_option, print_json, progress_bar

if TYPE_CHECKING:
    from wheelgate.airgap.bundles.reader import Summary
    from wheelgate.gateway.app import App

MIN_PART = 1024
trust_option = click.option(
    "--trust",
    required=True,
    multiple=True,
    type=Path,
    metavar="FILE",
    help="A public key that may have signed it. Repeatable.",
)


def target_options(command: Callable[..., None]) -> Callable[..., None]:
    for flag, metavar, text in (
        ("platform", "NAME", "Such as linux, linux-aarch64, musl, macos or windows."),
        ("python", "VERSION", "Such as 3.12."),
    ):
        text += " Repeatable. [default: as here]"
        option = click.option(f"--{flag}", f"{flag}s", multiple=True, metavar=metavar, help=text)
        command = option(command)
    return command


def _part_size(text: str) -> int:
    from wheelgate.core.units import Size

    if (size := Size.parse(text)) < MIN_PART:
        raise ValueError(f"a part must be at least {Size(MIN_PART)}")
    return size


def _describe(summary: "Summary") -> str:
    from wheelgate.core.units import Size

    since = f", since {summary.since[:12]}" if summary.since else ""
    return (
        f"bundle {summary.id[:12]}{since}: {summary.files} files and "
        f"{summary.changes} entries in {Size(summary.size)}"
    )


@click.group(cls=Group, epilog="Example: wheelgate key create transfer")
def key() -> None:
    """Make the keys that sign bundles."""


@key.command(epilog="Example: wheelgate key create transfer")
@click.argument("name")
@json_option
def create(name: str, as_json: bool) -> None:
    """Write NAME.key, which signs, and NAME.pub, which the far side trusts."""
    from wheelgate.airgap.bundles.keys import create_key

    private, public, fingerprint = create_key(name)
    if as_json:
        print_json({"private": str(private), "public": str(public), "fingerprint": fingerprint})
    else:
        click.echo(f"Wrote {private} (keep it secret) and {public}, fingerprint {fingerprint}")


@click.group(cls=Group, epilog="Example: wheelgate bundle export week1.tar --key transfer.key")
def bundle() -> None:
    """Carry indexes across an air gap in signed files."""


@bundle.command(
    epilog="Example: wheelgate bundle export week2.tar --key transfer.key --since week1.tar"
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
    from wheelgate.airgap.bundles import exporter
    from wheelgate.airgap.prefetch.planner import parse_targets
    from wheelgate.core.names import printable

    if (pythons or platforms) and not locks:
        raise click.UsageError("--python and --platform need --lock")
    targets = parse_targets(pythons, platforms) if locks else []
    order = exporter.ExportOptions(out, key, since, indexes, locks, targets, split)

    async def run(app: "App") -> exporter.Exported:
        stored = app.with_settings(replace(app.settings, offline=True)).indexes
        try:
            return await exporter.export(app.store, app.indexes, stored, order, show)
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
        click.echo(f"Wrote {_describe(done.bundle)}\nCarry {' '.join(done.parts)}")
        click.echo(f"Keep {done.manifest} for the next --since")


@bundle.command("import", epilog="Example: wheelgate bundle import week1.tar --trust transfer.pub")
@click.argument("file", type=Path)
@trust_option
@json_option
def import_(file: Path, trust: tuple[Path, ...], as_json: bool) -> None:
    """Check a bundle, and apply all of it or none."""
    from wheelgate.airgap.bundles.importer import import_bundle

    with progress_bar("Bytes") as show:
        done = with_app(
            lambda g: import_bundle(g.store, g.indexes, file, trust, show), offline=True
        )
    if as_json:
        print_json(done)
    else:
        verb = "Imported" if done.is_new else "Already imported"
        click.echo("\n".join([f"{verb} {_describe(done.bundle)}", *done.notes]))


@bundle.command(epilog="Example: wheelgate bundle verify week1.tar --trust transfer.pub")
@click.argument("file", type=Path)
@trust_option
@json_option
def verify(file: Path, trust: tuple[Path, ...], as_json: bool) -> None:
    """Check a bundle's signature and every byte. It needs no data directory."""
    from wheelgate.airgap.bundles import reader

    with progress_bar("Bytes") as show:
        summary = reader.verify(file, trust, show)
    if as_json:
        print_json(summary)
    else:
        click.echo(f"Verified {_describe(summary)}, signed by {summary.signed_by}")


COMMANDS: list[click.Command] = [key, bundle]
