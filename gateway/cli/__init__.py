"""The command line. A command's module is imported only when it is used, so --help is quick."""

import gc

import click

from wheelgate.core import VERSION
from wheelgate.core.errors import WheelgateError
from wheelgate.gateway.cli.remote.root import RootGroup


@click.group(cls=RootGroup, epilog="Example: wheelgate serve")
@click.version_option(VERSION, prog_name="wheelgate")
@click.option(
    "--url", metavar="URL", help="Run the command on this gateway. [default: $WHEELGATE_URL]"
)
def cli(url: str | None) -> None:
    """A PyPI gateway: cache PyPI, host private packages, and merge the two safely."""


cli.add_lazy_commands(
    {
        "apply": (
            "apply:apply",
            "Put a file's indexes, roles and webhooks in force on every node.",
        ),
        "backup": ("backup:backup", "Copy the whole store to a directory, and back."),
        "block": (
            "blocks:block",
            "Stop a project, some of its versions or one file on every index.",
        ),
        "bundle": ("bundle:bundle", "Carry indexes across an air gap in signed files."),
        "ca": ("ca:ca", "Make the certificates for answering under PyPI's own host names."),
        "check": ("check:check", "Check the database against every stored byte."),
        "completion": (
            "completion:completion",
            "Print the script that completes commands in a shell.",
        ),
        "config": ("config:config", "Work with the settings."),
        "delete": ("releases:delete", "Delete hosted files."),
        "explain": (
            "explain:explain",
            "Show which layer answers for a project, and why each file is left out.",
        ),
        "export": ("export:export", "Write an index as a static tree for a web server."),
        "exposures": (
            "exposures:exposures",
            "List the downloaded releases that an advisory, quarantine or block has hit.",
        ),
        "gc": ("gc:gc", "Free the copied files that no rule or lock file needs."),
        "hide": ("releases:hide", "Leave files out as seen through one index."),
        "import": (
            "import_directory:import_",
            "Host every distribution of a directory or of another index.",
        ),
        "key": ("key:key", "Make the keys that sign bundles."),
        "login": (
            "login:login",
            "Sign in to a gateway, and keep a token where pip, uv and twine find it.",
        ),
        "logout": (
            "login:logout",
            "Revoke the token that login kept, and remove it from this machine.",
        ),
        "mirror": ("mirror:mirror", "Sync a follower, and check a mirror's signatures."),
        "misses": (
            "misses:misses",
            "Print what was asked for while offline and is still missing, as a requirements file.",
        ),
        "prefetch": ("prefetch:prefetch", "Fetch and pin all that a project needs."),
        "promote": ("releases:promote", "Copy a release from one hosted index to another."),
        "prune": ("prune:prune", "Delete old pre-releases, as keep_prereleases says."),
        "purge": ("purge:purge", "Remove a project's cached files, pinned ones too."),
        "refresh": ("releases:refresh", "Ask the upstream for a project's page now."),
        "release-name": (
            "releases:release_name",
            "Give up a name that has no files left, so that later layers answer for it.",
        ),
        "report": ("report:report", "List what is in use, with licences and advisories."),
        "restore": ("releases:restore", "Undo a delete or a hide, whichever there was."),
        "serve": ("serve:serve", "Run the gateway."),
        "settings": (
            "apply:settings",
            "Show the applied settings and their history, and roll them back.",
        ),
        "token": ("token:token", "Create, list, rotate and revoke access tokens."),
        "unblock": ("blocks:unblock", "End a block."),
        "undelete": ("releases:undelete", "Undo a delete."),
        "unhide": ("releases:unhide", "Undo a hide."),
        "unpin": ("unpin:unpin", "Let prefetched or imported files be evicted again."),
        "unwaive": ("blocks:unwaive", "End a waiver early."),
        "unyank": ("releases:unyank", "Undo a yank."),
        "user": ("user:user", "List, disable and enable the people who have signed in."),
        "waive": (
            "blocks:waive",
            "Lift cooldown, deny, licence and advisory rules through one index, for a time.",
        ),
        "who": ("who:who", "List who downloaded a project."),
        "yank": ("releases:yank", "Keep installers from choosing files unless pinned."),
    }
)


def main() -> None:
    gc.set_threshold(1_000_000)  # Imports make many objects and no garbage; see freeze_heap.
    try:
        cli(prog_name="wheelgate")
    except WheelgateError as error:
        click.echo(f"Error: {error}", err=True)
        raise SystemExit(1) from None
