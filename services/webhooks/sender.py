"""Delivering events to one receiver: in order, and at least once."""

import asyncio
import logging
import time
from contextlib import suppress
from pathlib import Path

from wheelgate.config.webhooks import Webhook, signing_key
from wheelgate.core.errors import StorageError, UpstreamError, WheelgateError
from wheelgate.services.webhooks import messages
from wheelgate.store.db.database import Database
from wheelgate.store.tables import deliveries
from wheelgate.store.tables.deliveries import Progress
from wheelgate.store.tables.events import StoredEvent
from wheelgate.upstream.http.client import Client

log = logging.getLogger(__name__)

FIRST_TIMEOUT = 7.0
"""Short, so that the first retry comes within ten seconds even of a receiver that hangs."""
TIMEOUT = 15.0
LEASE = TIMEOUT + 5
RETRY_AFTER = (1.0, 5.0, 15.0, 30.0, 60.0, 300.0)
"""The last repeats for ever: to skip an event would break the order."""


class Sender:
    """One webhook. Every process has one, and they take turns by a lease."""

    def __init__(self, name: str, webhook: Webhook, db: Database, ca_file: Path | None) -> None:
        self._name = name
        self._webhook = webhook
        self._db = db
        self._is_started = False
        # Not subject to `offline`: an air-gapped site has receivers of its own.
        self.client = Client.for_url(webhook.url, ca_file, uses_netrc=False)
        """For its owner to close."""

    async def send_waiting(self) -> None:
        db, name, kinds = self._db, self._name, self._webhook.events
        if not self._is_started:
            await db.write(deliveries.start, name)
            self._is_started = True
        if await db.read(deliveries.is_due, name):
            while claimed := await db.write_nondurable(deliveries.claim, name, kinds, LEASE):
                await self._deliver(*claimed)

    async def _deliver(self, event: StoredEvent, claimed: Progress) -> None:
        failures = claimed.failures
        new = Progress(claimed.cursor, failures)
        try:
            await self._post(event, TIMEOUT if failures else FIRST_TIMEOUT)
            new = Progress(event.id)
        except WheelgateError as error:
            wait = RETRY_AFTER[min(failures, len(RETRY_AFTER) - 1)]
            new = Progress(claimed.cursor, failures + 1, time.time() + wait)
            log.warning(
                "The webhook %s did not take event %d: %s; next try in %d s",
                *(self._name, event.id, error, wait),
            )
        finally:
            with suppress(StorageError):  # The lease then runs out, and the event is sent again.
                await self._db.write_nondurable(deliveries.settle, self._name, claimed, new)

    async def _post(self, event: StoredEvent, seconds: float) -> None:
        webhook = self._webhook
        body = (messages.slack_body if webhook.format == "slack" else messages.json_body)(event)
        key = await asyncio.to_thread(signing_key, self._name, webhook)
        headers = messages.headers(event, body, key)
        request = self.client.request(webhook.url, headers, data=body, follow=lambda _: False)
        try:
            async with asyncio.timeout(seconds), request as response:
                status = response.status
        except TimeoutError:
            raise UpstreamError("it did not answer in time") from None
        if not 200 <= status < 300:
            raise UpstreamError(f"it answered {status}")
