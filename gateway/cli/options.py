"""Options that several commands take."""

from collections.abc import Callable
from pathlib import Path

import click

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
