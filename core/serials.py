"""The rules for serials."""

from collections.abc import Iterable

SERIAL_HEADER = "X-PyPI-Last-Serial"
MAX_SERIAL = 2**63 - 1


def parse_serial(value: object) -> int | None:
    """A serial from an integer or its digits; None from anything else."""
    text = str(value).strip()
    if text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= MAX_SERIAL:
        return int(text)
    return None


def header_serial(values: Iterable[str]) -> int | None:
    """A proxy may repeat the header, or join its copies with commas. The lowest is believed."""
    serials = (parse_serial(part) for value in values for part in value.split(","))
    return min((serial for serial in serials if serial is not None), default=None)


def is_stale(serial: int | None, floor: int | None) -> bool:
    """Once a page has had a serial, a lower one or none marks an old copy from a CDN."""
    return floor is not None and (serial is None or serial < floor)


def common_domain(domains: Iterable[str | None]) -> str | None:
    distinct = set(domains)
    return distinct.pop() if len(distinct) == 1 else None


def compose(domain: str | None, serials: Iterable[int | None]) -> int | None:
    """A response is only as new as its oldest layer, and only one counter can be compared."""
    listed = list(serials)
    known = [serial for serial in listed if serial is not None]
    return min(known) if domain and known and len(known) == len(listed) else None
