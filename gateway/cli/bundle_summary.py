"""The line that describes a bundle in the output of the bundle commands."""

from wheelgate.airgap.bundles.reader import Summary
from wheelgate.core.units import Size


def describe(summary: Summary) -> str:
    since = f", since {summary.since[:12]}" if summary.since else ""
    return (
        f"bundle {summary.id[:12]}{since}: {summary.files} files and "
        f"{summary.changes} entries in {Size(summary.size)}"
    )
