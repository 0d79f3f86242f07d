"""The top command, which decides whether a command line runs here or on a server."""

import os

import click

from wheelgate.core.errors import Invalid
from wheelgate.gateway.cli.lazy import LazyGroup

VARIABLE = "WHEELGATE_URL"
_STORE_VARIABLES = [
    f"WHEELGATE_{name}" for name in ("CONFIG", "DATA_DIR", "DATABASE", "DATABASE_FILE")
]


class RootGroup(LazyGroup):
    """A group whose commands go to the server that --url or WHEELGATE_URL names."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        is_named = ctx.params.get("url") is not None or os.environ.get(VARIABLE)
        if is_named and not ctx.resilient_parsing:
            self._run_if_remote(ctx, args)
        return super().resolve_command(ctx, args)

    def _run_if_remote(self, ctx: click.Context, args: list[str]) -> None:
        """Returns only if the command is to run here."""
        from wheelgate.gateway.cli.remote import places  # Only for those who give a URL.

        url, (name, rest) = ctx.params["url"], places.split(args)
        if name in places.STORELESS or (url is None and name in places.OWN_SETTINGS):
            return
        # Only the parser can tell an option from a value, as in `--reason --help`.
        words = {word.partition("=")[0] for word in rest}
        may_be_local = bool(words & {"--help", *places.STORE_OPTIONS})
        if may_be_local or name not in places.REMOTE:
            command, parent = find(self, ctx, name)
            if may_be_local or isinstance(command, click.Group):
                command.make_context(name.rpartition(" ")[2], list(rest), parent).close()
        if "wheelgate.config" in ctx.meta or "wheelgate.data_dir" in ctx.meta:
            if url is not None:
                raise click.UsageError("--url cannot go with --config or --data-dir", ctx)
            return
        # A server's own environment may hold the variable, for the clients beside it.
        if url is None and (stores := list(filter(os.environ.get, _STORE_VARIABLES))):
            click.echo(f"Using the store of {stores[0]}, and not {VARIABLE}", err=True)
            return
        if name not in places.REMOTE:
            raise Invalid(
                f"{places.why_not_remote(name)}. Run it there, with --config or --data-dir"
            )
        from wheelgate.gateway.cli.remote.client import run  # Slower to load than --help may be.

        base = os.environ[VARIABLE] if url is None else url
        ctx.exit(run(base, [*name.split(), *rest], name in places.SENDS_FILES))


def find(root: LazyGroup, ctx: click.Context, name: str) -> tuple[click.Command, click.Context]:
    """The command with that whole name, and its parent's context."""
    first, *others = name.split(" ", 1)
    _, command, _ = LazyGroup.resolve_command(root, ctx, [first])
    for word in others:
        if not isinstance(command, click.Group):
            raise click.UsageError(f"No such command {name!r}.", ctx)
        ctx = click.Context(command, ctx, first)
        _, command, _ = command.resolve_command(ctx, [word])
    if command is None:
        raise click.UsageError(f"No such command {name!r}.", ctx)
    return command, ctx
