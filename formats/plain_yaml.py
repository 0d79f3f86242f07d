"""YAML read as plain data: lists, mappings, text and null."""

from typing import Any, ClassVar

import yaml

MAX_DEPTH = 50
MAX_EXPANSION = 10
"""Aliases may make a document this many times its own size."""


class _Loader(yaml.CSafeLoader):
    """Takes no text for a number or a date, so that the version 1.10 does not become 1.1."""

    yaml_implicit_resolvers: ClassVar[dict[str | None, Any]] = {  # type: ignore[misc]
        first: [each for each in resolvers if each[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


def _check(data: bytes) -> None:
    """Check the limits before building: libyaml's composer recurses in C, and aliases multiply."""
    size = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, _Loader):
        if getattr(event, "tag", None):
            raise ValueError("it has a YAML tag")
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            size += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 1
            if len(opened) > MAX_DEPTH:
                raise ValueError("it is nested too deeply")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = size - start
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in sizes:
                raise ValueError("it has an alias of nothing, or of itself")
            size += sizes[event.anchor]
            if size > MAX_EXPANSION * len(data):
                raise ValueError(f"its aliases expand it more than {MAX_EXPANSION} times")


def load_documents(data: bytes) -> list[object]:
    """Parse every document in a YAML stream. Raises ValueError."""
    try:
        _check(data)
        return [each for each in yaml.load_all(data, _Loader) if each is not None]
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from error
