"""wheelgate import"""

import re
from pathlib import Path
from typing import Any

import click

from wheelgate.config.indexes import CachedSettings
from wheelgate.core.errors import Invalid
from wheelgate.core.names import printable
from wheelgate.gateway.cli.base import Command, StoreUse
from wheelgate.gateway.cli.caller import caller, remote_caller
from wheelgate.gateway.cli.output import echo, json_option, print_json, print_problems, progress_bar
from wheelgate.gateway.cli.store_runner import with_store
from wheelgate.services.imports.directory import import_directory
from wheelgate.services.imports.intake import Report
from wheelgate.services.imports.seed import seed_index


@click.command(
    "import",
    cls=Command,
    store=StoreUse.CREATES,
    epilog="Example: wheelgate import local ~/packages",
)
@click.argument("index")
@click.argument("source", metavar="DIRECTORY|URL")
@click.option("--seed", is_flag=True, help="Fill a cache or a follower; make no name private.")
@click.option("--link", is_flag=True, help="With --seed, make hard links and no copies.")
@click.option("--from", "chosen", multiple=True, metavar="USER/INDEX", help="Of a devpi export.")
@click.option("--own", multiple=True, metavar="GLOB", help="Import these, though they look public.")
@click.option("--ask", is_flag=True, help="Ask public upstreams about names that they list too.")
@click.option("--username", metavar="NAME", help="For the URL.")
@click.option("--password-file", metavar="FILE", help="Holds the URL's password.")
@click.option("--password-env", metavar="VARIABLE", help="Holds the URL's password.")
@click.option("--token-file", metavar="FILE", help="Holds a bearer token for the URL.")
@click.option("--token-env", metavar="VARIABLE", help="Holds a bearer token for the URL.")
@json_option
def import_(
    index: str,
    source: str,
    seed: bool,
    link: bool,
    chosen: tuple[str, ...],
    own: tuple[str, ...],
    ask: bool,
    as_json: bool,
    **credentials: Any,
) -> None:
    """Host every distribution of a directory or of another index.

    Exits 1 if one was refused, or if the other index and this one then differ.
    """
    is_url = bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", source))
    if link and not seed:
        raise click.UsageError("--link needs --seed")
    if chosen and (is_url or seed):
        raise click.UsageError("--from is for the import of a devpi export")
    if (own or ask or any(credentials.values())) and not is_url:
        raise click.UsageError("--own, --ask and credentials are for the import of a URL")
    if sum(bool(value) for name, value in credentials.items() if name != "username") > 1:
        raise click.UsageError("Give one password or one token")
    if is_url and not seed:
        _import_url(index, _remote_settings(source, credentials), own, ask, as_json)
        return
    if remote_caller.get():
        raise Invalid(
            "A directory cannot be imported through a URL: it would name the server's files. "
            "Run it there, with --config or --data-dir, or upload the files with twine"
        )
    folder = Path(source)
    with progress_bar("Files") as show:
        report = with_store(
            lambda settings, store: (
                seed_index(settings, store, index, folder, show, link)
                if seed
                else import_directory(settings, store, index, folder, show, chosen)
            )
        )
    print_problems(_print(report, as_json))


def _remote_settings(url: str, options: dict[str, Any]) -> CachedSettings:
    """The secrets are those of whoever typed the command, and never a server's own."""
    given = {name: value for name, value in options.items() if value}
    client = remote_caller.get()
    for key in ("password", "token"):
        if file := given.pop(f"{key}_file", None):
            given |= (
                {key: _text(file, client.file(file))} if client else {f"{key}_file": Path(file)}
            )
        if client and (variable := given.pop(f"{key}_env", None)):
            given[key] = client.variable(variable).strip("\r\n")
    return CachedSettings(upstream=(url,), uses_default_netrc=client is None, **given)


def _text(name: str, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig").strip()
    except UnicodeDecodeError as error:
        raise Invalid(f"{name} is not UTF-8; save it as UTF-8") from error


def _import_url(
    index: str, remote: CachedSettings, own: tuple[str, ...], ask: bool, as_json: bool
) -> None:
    # Imported late: a directory needs no HTTP client, which is slow to load.
    from wheelgate.gateway.cli.app_runner import with_app
    from wheelgate.services.imports.remote import import_remote

    with progress_bar("Pages, then files") as show:
        report = with_app(
            lambda app: import_remote(
                app.settings,
                app.store,
                app.indexes,
                caller(),
                index,
                remote,
                show,
                own=own,
                may_ask=ask,
            )
        )
    problems = _print(report, as_json)
    if not as_json:
        echo(
            f"The source has {report.there} files of its own and {report.index} has "
            f"{report.here}; {len(report.differences)} differ"
        )
    print_problems([*problems, *(f"Differs {d.path}: {d.reason}" for d in report.differences)])


def _print(report: Report, as_json: bool) -> list[str]:
    """Returns the problems."""
    if as_json:
        print_json(report)
    else:
        for skipped in report.skipped:
            echo(printable(f"Skipped {skipped.path}: {skipped.reason}"))
        echo(f"Added {report.added} files to {report.index}; {report.present} were there")
    return [f"Refused {each.path}: {each.reason}" for each in report.refused]
