"""wheelgate completion"""

import click
from click.shell_completion import shell_complete

from wheelgate.gateway.cli.base import Command


@click.command(cls=Command, epilog='Example: eval "$(wheelgate completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands in a shell."""
    shell_complete(
        context.find_root().command, {}, "wheelgate", "_WHEELGATE_COMPLETE", f"{shell}_source"
    )
