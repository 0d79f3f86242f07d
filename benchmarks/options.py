"""Argument types that both entry points share."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Collection


def add_selection(parser: ArgumentParser, flag: str, known: Collection[str]) -> None:
    """A comma-separated choice, all by default, and always in the order of `known`."""

    def parse(text: str) -> list[str]:
        asked = set(text.split(","))
        if unknown := asked.difference(known):
            raise ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(known)}")
        return [name for name in known if name in asked]

    parser.add_argument(flag, type=parse, default=list(known), metavar="A,B", help=", ".join(known))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError("must be at least 1")
    return int(text)
