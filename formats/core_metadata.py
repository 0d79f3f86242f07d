"""Core metadata, read leniently: unknown fields and future versions are fine."""

import re

from packaging.metadata import RawMetadata, parse_email

from wheelgate.core.names import printable

_END_OF_FIELDS = re.compile(rb"\r?\n\r?\n")
_FOLDS = (" " * 8, " " * 7 + "|")


def parse_metadata(data: bytes) -> RawMetadata:
    metadata = parse_email(data.decode("utf-8-sig", "replace"))[0]
    # Older tools wrote it as a header, whose further lines are indented.
    first, *rest = metadata.get("description", "").split("\n")
    if rest and all(line.startswith(_FOLDS) or not line.strip() for line in rest):
        metadata["description"] = "\n".join([first, *(line[8:] for line in rest)])
    return metadata


def parse_fields(data: bytes) -> RawMetadata:
    """Everything but a description in the body, which is most of the text."""
    return parse_metadata(_END_OF_FIELDS.split(data, maxsplit=1)[0])


def summary_of(fields: RawMetadata) -> str:
    return printable(" ".join(fields.get("summary", "").split()))[:512]
