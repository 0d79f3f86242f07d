"""Core metadata, read leniently: unknown fields and future versions are fine."""

import re

from packaging.metadata import RawMetadata, parse_email

from wheelgate.core.names import printable

_END_OF_FIELDS = re.compile(rb"\r?\n\r?\n")


def parse_metadata(data: bytes) -> RawMetadata:
    return parse_email(data.decode("utf-8-sig", "replace"))[0]


def parse_fields(data: bytes) -> RawMetadata:
    """Everything but a description in the body, which is most of the text."""
    return parse_metadata(_END_OF_FIELDS.split(data, maxsplit=1)[0])


def summary_of(fields: RawMetadata) -> str:
    return printable(" ".join(fields.get("summary", "").split()))[:512]
