"""The fast path: an access check, a look-up and a write, with no task, thread or query.

Whatever it cannot decide at once, it leaves to the router.
"""

import os
import time
from email.utils import formatdate
from functools import partial
from time import perf_counter

from wheelgate.auth.access import Access
from wheelgate.auth.authenticator import Authenticator
from wheelgate.auth.principals import ANONYMOUS, Principal
from wheelgate.core.counters import QUICK, Counters, count_request, count_slow_request
from wheelgate.core.errors import Damaged
from wheelgate.core.model import METADATA
from wheelgate.core.units import KIB
from wheelgate.gateway.http.access_log import AccessLog, Entry
from wheelgate.gateway.http.connection import Connection
from wheelgate.gateway.http.context import Subject
from wheelgate.gateway.http.forwarding import Forwarding
from wheelgate.gateway.http.rate_limits import RateLimiter
from wheelgate.gateway.http.request_heads import HeadParser
from wheelgate.gateway.http.response_cache import ResponseCache
from wheelgate.gateway.http.responses import CachedResponse
from wheelgate.gateway.http.transfers import Transfer, transfer_for
from wheelgate.services.usage import Usage
from wheelgate.store.blobs.verification import StoredBlob
from wheelgate.store.db.database import Database

JOINED_UP_TO = 16 * KIB
"""Copying this much costs less than writing it as a second piece."""
ENCRYPTED_AT_ONCE = 128 * KIB
MAX_READERS = 100_000


class FastPath:
    """Answers a plain GET from the response cache."""

    def __init__(
        self,
        cache: ResponseCache,
        db: Database,
        authenticator: Authenticator,
        access: Access,
        forwarding: Forwarding,
        limiter: RateLimiter,
        log: AccessLog | None,
        usage: Usage,
        counters: Counters,
    ) -> None:
        self._cache = cache
        self._is_behind = db.is_behind
        self._cached_principal = authenticator.cached_principal
        self._access = access
        self._forwarding = forwarding
        self._limiter = limiter
        self._log = log
        self._usage = usage
        self._counters = counters
        self._heads = HeadParser()
        self._reads_all: dict[tuple[Principal, str], bool] = {}
        self._next_second = 0.0
        self._starts: dict[int, tuple[bytes, bytes]] = {}

    def respond(self, connection: Connection, data: bytes) -> bool:
        """Whether `data` was one whole request, and has been answered."""
        cut = data.find(b" ", 4)
        if cut < 0 or data[:4] != b"GET ":
            return False
        started, rest, request_id = perf_counter(), data[cut:], ""
        if (head := self._heads.known.get(rest)) is None:
            head, request_id = self._heads.read(rest)
            if head is None:
                return False
        host, accept, encoding, authorization, agent, known, chain, claimed_host, closes = head
        forwarding, mounted = self._forwarding, ""
        if forwarding.mounts:
            mounted = forwarding.mounted(forwarding.host_of(connection.peer, host, claimed_host))
        found = self._cache.requests.get((data[4:cut], host, accept, encoding, mounted))
        if found is None:
            return False
        pool, key, path = found
        if key in pool:
            response = pool[key]
            wire = response.wire
        elif stored := self._cache.from_disk(key):
            response, wire = stored
        else:
            return False
        now = time.time()
        for dependency in response.dependencies:
            if dependency.expires <= now:
                return False
        if self._is_behind():
            connection.is_warm = True
            return False

        subject, log = response.subject, self._log
        kind = subject.kind
        budget = self._limiter.budgets.get(kind)
        download, usage = response.download, self._usage
        is_recorded = download and usage.keeps_records and not download[2].endswith(METADATA)
        principal: Principal | None = ANONYMOUS
        if (subject.is_guarded or budget or log or is_recorded) and (
            authorization := authorization or connection.authorization
        ):
            principal = self._cached_principal(authorization, now)
        if principal is None or (subject.is_guarded and not self._may_read(principal, subject)):
            return False

        status, size, file = 200, response.size or 0, None
        if known and response.matches(known):
            status, size = 304, 0
        elif response.content and (
            response.count_hit() or (file := _open_verified(response)) is None
        ):
            return False
        if budget or log or is_recorded:
            client = forwarding.client_of(connection.peer, chain) if chain else connection.peer
            if budget and not budget.try_spend(principal, client, now):
                if file is not None:
                    os.close(file)
                return False

        if not self._next_second - 1 <= now < self._next_second:
            self._set_date(int(now))
        start, transport = self._starts[status][closes], connection.transport
        counters = self._counters
        if status == 304:
            wire = response.header_lines() + b"\r\n"
        else:
            counters["sent_bytes", kind] += size
            if download:
                usage.count(download, agent)
                if is_recorded:
                    index = subject.index_name
                    usage.records.note(download, index, principal.name, principal.via, client)
        transfer: Transfer | None = None
        if file is not None:
            transfer = transfer_for(connection.is_tls, start + wire, file, 0, size)
        elif size <= JOINED_UP_TO:
            transport.write(start + wire)
        elif size <= ENCRYPTED_AT_ONCE or not connection.is_tls:
            transport.writelines((start, wire))  # Without TLS, the loop keeps no copy.
        else:
            transfer = Transfer(start, memoryview(wire), 0, len(wire))
        if transfer:
            entry: Entry | None = None
            if log:
                entry = now, client, principal.name, "GET", path, 200, size, 0, request_id, agent
            connection.send(transfer, partial(self._sent, connection, closes, kind, started, entry))
            return True
        if closes:
            transport.close()
        took = perf_counter() - started  # `count_request` follows, without the cost of a call.
        counters["requests", kind, "200" if status == 200 else "304"] += 1
        counters["request_seconds", kind] += took
        if took > QUICK:
            count_slow_request(counters, kind, took)
        if log:
            log.add(
                (now, client, principal.name, "GET", path, status, size, took, request_id, agent)
            )
        return True

    def _sent(
        self,
        connection: Connection,
        closes: bool,
        kind: str,
        started: float,
        entry: Entry | None,
        is_complete: bool,
    ) -> None:
        """The end of a response that took more than one write."""
        if closes:
            connection.close()
        took = perf_counter() - started
        count_request(self._counters, kind, 200, took)
        if self._log and entry:
            self._log.add((time.time(), *entry[1:7], took, *entry[8:]))

    def end_keep_alive(self) -> None:
        self._heads.end_keep_alive()

    def _may_read(self, principal: Principal, subject: Subject) -> bool:
        index = subject.index_name
        if (reads_all := self._reads_all.get((principal, index))) is None:
            if len(self._reads_all) >= MAX_READERS:
                self._reads_all.clear()
            reads_all = self._reads_all[principal, index] = self._access.may_read(principal, index)
        return reads_all or self._access.may_read(principal, index, subject.project)

    def _set_date(self, second: int) -> None:
        """pip caches nothing that has no Date."""
        self._next_second, date = second + 1, formatdate(second, usegmt=True)
        for status, reason in ((200, "OK"), (304, "Not Modified")):
            start = f"HTTP/1.1 {status} {reason}\r\nDate: {date}\r\n".encode()
            self._starts[status] = start, start + b"Connection: close\r\n"


def _open_verified(response: CachedResponse) -> int | None:
    """The descriptor of a stored file that is known to be sound."""
    blob = response.content
    if not isinstance(blob, StoredBlob):
        return None
    try:
        descriptor = os.open(blob.path, os.O_RDONLY)
    except OSError:
        return None
    try:
        if blob.begin_check(descriptor) is None:
            return descriptor
    except (OSError, Damaged):
        pass
    os.close(descriptor)
    return None
