"""wheelgate gc"""

from pathlib import Path

import click

from wheelgate.airgap.garbage import collect
from wheelgate.gateway.cli.app_runner import with_app
from wheelgate.gateway.cli.base import Command
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import echo, json_option, print_json, print_table


@click.command(
    cls=Command, epilog="Example: wheelgate gc --keep shop/uv.lock blog/uv.lock --dry-run"
)
@click.option(
    "--keep",
    multiple=True,
    type=Path,
    metavar="LOCK...",
    help="Keep what these lock files need, and free every other cached file too.",
)
@click.argument("more", nargs=-1, type=Path, metavar="")
@click.option("--dry-run", is_flag=True, help="Say what it would free, and change nothing.")
@json_option
def gc(keep: tuple[Path, ...], more: tuple[Path, ...], dry_run: bool, as_json: bool) -> None:
    """Free the copied files that no rule or lock file needs."""
    if more and not keep:
        raise click.UsageError("Put --keep before the lock files")
    freed = with_app(lambda app: collect(app.store, app.indexes, caller(), keep + more, dry_run))
    if as_json:
        print_json(freed)
        return
    if freed.files:
        print_table(
            ("Index", "File", "Bytes"), ((f.index, f.filename, f.size) for f in freed.files)
        )
    echo(
        f"{'Would free' if dry_run else 'Freed'} {len(freed.files)} files and {freed.size:,} bytes"
    )
