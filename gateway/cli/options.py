"""Options that several commands take."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

_trust_option = partial(
    click.option,
    "--trust",
    multiple=True,
    type=Path,
    metavar="FILE",
    help="A public key that may have signed it. Repeatable.",
)
trust_option, optional_trust_option = _trust_option(required=True), _trust_option()
require_option = click.option(
    "--require",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="How many different trusted keys must have signed it. [default: 1]",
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
