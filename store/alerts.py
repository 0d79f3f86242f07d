"""Alerts about damaged files, in the log and in the metrics."""

import logging

from wheelgate.core.counters import new_counters

log = logging.getLogger(__name__)


class Alerts:
    """Logs and counts each damaged file that is found."""

    def __init__(self) -> None:
        self.counters = new_counters()
        """A server puts its own here."""

    def damaged_blob(self, sha256: str, where: str) -> None:
        log.error("The blob %s %s is damaged", sha256, where)
        self.counters["damaged_blobs",] += 1

    def damaged_hosted(self, index: str, filename: str) -> None:
        log.error("%s in %s is missing or damaged: run wheelgate check --repair", filename, index)
        self.counters["damaged_hosted", index] += 1
