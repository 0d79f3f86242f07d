"""The providers that the settings name."""

import logging
import random
import time
from functools import cache
from typing import TYPE_CHECKING

from wheelgate.auth.authenticator import VerifyIdToken
from wheelgate.auth.people import People
from wheelgate.auth.resolver import CHECK_EVERY
from wheelgate.config.extras import require_extra
from wheelgate.config.settings import Settings
from wheelgate.core.errors import Unauthenticated, Unavailable
from wheelgate.store.blobs.copying import for_each
from wheelgate.store.db.database import Database
from wheelgate.store.tables import people as rows
from wheelgate.store.tables.people import Person
from wheelgate.upstream.http.client import Client, trusting

if TYPE_CHECKING:
    from wheelgate.auth.providers.issuer import Issuer
    from wheelgate.auth.providers.ldap import Directory
    from wheelgate.auth.providers.sso import SsoProvider

log = logging.getLogger(__name__)

DUE_AFTER = CHECK_EVERY * 0.75
AT_ONCE = 4
FAILURES_IN_A_ROW = 8


class Providers:
    """The SSO provider, the directory and the workloads' issuers, where there are any."""

    def __init__(self, settings: Settings, db: Database, people: People) -> None:
        self.clients: list[Client] = []
        """For their owner to close."""
        self.sso: SsoProvider | None = None
        self.ldap: Directory | None = None
        self.verify_id_token: VerifyIdToken | None = None
        self._db = db
        self._people = people
        self._ca_file = settings.ca_file
        issuer = cache(self._issuer)
        if settings.sso:
            from wheelgate.auth.providers import sso

            keep = people.keep_refresh_token
            self.sso = sso.SsoProvider(settings.sso, issuer(settings.sso.issuer), keep)
        if settings.ldap:
            require_extra("ldap3", "ldap")
            from wheelgate.auth.providers import ldap

            self.ldap = ldap.Directory(settings.ldap, trusting(filter(None, [settings.ca_file])))
        if urls := {role.issuer for role in settings.role.values() if role.issuer}:
            from wheelgate.auth.providers.workloads import WorkloadIssuers

            audience = settings.workload_audience or ""
            self.verify_id_token = WorkloadIssuers(map(issuer, urls), audience).verify

    async def check_people(self) -> None:
        """Ask again about everyone who is due, until their provider seems to be down."""
        providers = {"sso": self.sso, "ldap": self.ldap}
        failures = {name: 0 for name, provider in providers.items() if provider}

        async def check(person: Person) -> None:
            provider = providers[person.provider]
            if provider is None or failures[person.provider] >= FAILURES_IN_A_ROW:
                return
            try:
                identity = await provider.check(person)
            except (Unavailable, Unauthenticated) as error:
                failures[person.provider] += 1
                log.warning("Cannot check %r again: %s", person.name, error)
            else:
                failures[person.provider] = 0
                await self._people.confirm(person, identity)

        now = time.time()
        due = await self._db.read(rows.due, [*failures], now - DUE_AFTER, now)
        # So that a few who always fail cannot keep the rest from being reached.
        random.shuffle(due)
        await for_each([p for p in due if p.provider != "sso" or p.refresh_token], check, AT_ONCE)

    def _issuer(self, url: str) -> "Issuer":
        from wheelgate.auth.providers.issuer import Issuer

        # Not subject to `offline`: an air-gapped site has providers of its own.
        self.clients.append(Client.for_url(url, self._ca_file, uses_netrc=False))
        return Issuer(url, self.clients[-1])
