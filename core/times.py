"""Upload times, in the one spelling that every client accepts (PEP 700)."""

from datetime import UTC, date, datetime, time


def iso(seconds: float) -> str:
    return _format(datetime.fromtimestamp(seconds, UTC))


def epoch(upload_time: str) -> float:
    return datetime.fromisoformat(upload_time).timestamp()


def cutoff(text: str) -> float:
    """The last instant of a date, or a time; in UTC unless it has an offset. Raises ValueError."""
    try:
        moment = datetime.combine(date.fromisoformat(text), time.max)
    except ValueError:
        moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def normalise_time(text: str) -> str | None:
    """An upstream's time as PEP 700 spells it, or None when it is not a time."""
    try:
        moment = datetime.fromisoformat(text)
        if (
            len(text) in (20, 27)
            and text[4:17:3] == "--T::"
            and text[-1] == "Z"
            and text[19] in ".Z"
        ):
            return text
        return _format(moment.astimezone(UTC) if moment.tzinfo else moment)
    except (ValueError, OverflowError):
        return None


def _format(moment: datetime) -> str:
    return moment.replace(tzinfo=None).isoformat(timespec="microseconds") + "Z"
