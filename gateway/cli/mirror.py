"""wheelgate mirror"""

import asyncio
from pathlib import Path

import click

from wheelgate.core.names import printable
from wheelgate.gateway.cli.app_runner import with_app
from wheelgate.gateway.cli.base import Group
from wheelgate.gateway.cli.caller import caller
from wheelgate.gateway.cli.output import echo, json_option, print_json, print_problems, progress_bar
from wheelgate.gateway.cli.settings import load_settings
from wheelgate.gateway.cli.store_runner import with_store
from wheelgate.hosted.replication.verification import check_mirror
from wheelgate.services.mirrors import sync_follower
from wheelgate.services.server_key import ServerKeys


@click.group(cls=Group, epilog="Example: wheelgate mirror sync team")
def mirror() -> None:
    """Sync a follower, and check a mirror's signatures."""


@mirror.command(epilog="Example: wheelgate mirror sync team")
@click.argument("index")
@click.option("--dry-run", is_flag=True, help="Say what it would download, and change nothing.")
@json_option
def sync(index: str, dry_run: bool, as_json: bool) -> None:
    """Bring a follower up to date. Exits 1 if any project failed."""
    with progress_bar("Projects") as show:
        report = with_app(lambda app: sync_follower(app.indexes, caller(), index, show, dry_run))
    if as_json:
        print_json(report)
    else:
        done = f"added {report.files_added} files and changed {report.files_changed}"
        if dry_run:
            done = f"would add {report.files_added} files"
        echo(f"Read {report.projects} projects; {done}")
        if report.files_added:
            unsized = report.files_of_unknown_size
            echo(
                f"{'To download' if dry_run else 'Downloaded'}: {report.bytes_downloaded:,} bytes"
                + (f", and {unsized} files of unknown size" if unsized else "")
                + (
                    f"; {report.files_reused} files were in the store"
                    if report.files_reused
                    else ""
                )
            )
        for line in report.unmet:
            echo(printable(line))
    print_problems(f"Failed to sync {project}: {why}" for project, why in report.setbacks.items())


@mirror.command(
    epilog="Example: wheelgate mirror verify https://mirror.example/team/ --key serverkey.pem"
)
@click.argument("url")
@click.option("--key", required=True, type=Path, metavar="FILE", help="The origin's /serverkey.")
@json_option
def verify(url: str, key: Path, as_json: bool) -> None:
    """Check every page and file of a mirrored index. Exits 1 if any is wrong."""
    with progress_bar("Projects") as show:
        report = asyncio.run(check_mirror(url, key, load_settings().ca_file, show))
    if as_json:
        print_json(report)
    else:
        echo(f"{report.pages} pages and {report.files} files are right")
    print_problems(report.problems)


@mirror.command(epilog="Example: wheelgate mirror rollover")
def rollover() -> None:
    """Replace the key that signs pages. Followers fetch new signatures at their next sync."""
    with_store(lambda _, store: ServerKeys(store.db).roll_over(caller()))
    echo("There is a new key at /serverkey")
