"""Blocks and revocations, and how long after each a node may still serve what it took away.

Every bound is counted from the acknowledgement to the sending of a request, so a slow answer
breaches none.
"""

import asyncio
import math
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from tests.stress.soak.load import BROKEN
from tests.support.dists import wheel

READY_FOR = 3
"""A node that says it is ready has every change that is this old."""
TRUSTED_FOR = 15
"""Nothing that needs a credential is served after this, with or without the database."""


@dataclass
class Withdrawal:
    """Something that `token` can read at `paths`, until `act` has been acknowledged."""

    kind: str
    dist: object
    paths: list
    token: str | None
    act: object
    at: float = math.inf
    by: object = None


class Withdrawals:
    def __init__(self, soak, cluster):
        self._soak, self._cluster = soak, cluster
        self._jobs, self.applying = set(), asyncio.Lock()
        self.kinds = [self._token, self._minted, self.role, self._public, self._hosted]
        self.done, self.rules, self.blocked = [], [], []
        self.latest = Counter()
        """The longest that anything was still served, in seconds."""

    async def _token(self, number):
        soak = self._soak

        def create(gate):
            body = {"name": f"reader{next(soak.numbers)}", "grants": ["read:local:*"]}
            return gate.request("POST", "/-/api/tokens", json=body)

        made = (await soak.insist(create))[1].json()
        soak.events.add(("token_create", made["name"]))

        async def revoke():
            path = f"/-/api/tokens/{made['name']}"
            # 404 follows a try that was committed and not answered.
            gate, got = await soak.insist(lambda gate: gate.request("DELETE", path), 404)
            soak.events.add(("token_revoke", made["name"]))
            return gate if got.status < 300 else None

        return self._of_credential("revoked token", made["token"], revoke)

    async def _minted(self, number):
        async def call(verb, token):
            def request(gate):
                return gate.request("POST", f"/_/oidc/{verb}-token", json={"token": token()})

            return await self._soak.insist(request)

        sign = self._cluster.issuer.sign
        secret = (await call("mint", lambda: sign(jti=str(next(self._soak.numbers)))))[1].json()

        async def burn():
            await call("burn", lambda: secret["token"])

        return self._of_credential("burnt token", secret["token"], burn)

    async def role(self, number):
        job = f"job{number}"

        async def apply(change):
            async with self.applying:
                change(job)
                body = {"document": self._cluster.document(sorted(self._jobs)), "force": True}
                _, got = await self._soak.insist(
                    lambda gate: gate.request("POST", "/-/api/settings/apply", json=body)
                )
            self._soak.events.add(("settings_apply", got.json()["revision"]))
            self._soak.counts["settings applied"] += 1

        await apply(self._jobs.add)
        token = self._cluster.issuer.sign(repository=f"acme/{job}", exp=int(time.time()) + 80_000)
        return self._of_credential("removed role", token, partial(apply, self._jobs.remove))

    def _of_credential(self, kind, token, act):
        dist = self._soak.private
        return Withdrawal(kind, dist, [dist.path("local"), "/local/simple/private/"], token, act)

    async def _public(self, number):
        self._soak.upstream.add(dist := wheel(f"bad{number}"))
        return self._of_block("public block", dist, "pypi", None, {"rule": f"{dist.name}==1.0"})

    async def _hosted(self, number):
        dist = wheel(f"leaked{number}")
        await self._soak.insist(lambda gate: gate.upload(dist))
        self._soak.events.add(("upload", dist.filename))
        self.blocked.append(dist)
        rules = [{"rule": f"{dist.name}==1.0", "hosted": True}, {"rule": f"sha256:{dist.sha256}"}]
        token = self._cluster.issuer.sign(exp=int(time.time()) + 80_000)
        return self._of_block("hosted block", dist, "local", token, rules[number % 2])

    def _of_block(self, kind, dist, index, token, rule):
        async def block():
            body = rule | {"reason": dist.name}
            gate, got = await self._soak.insist(
                lambda gate: gate.request("POST", "/-/api/block", json=body), 409
            )
            self._soak.events.add(("block", dist.name))
            self.rules.append(rule)
            return gate if got.status < 300 else None

        paths = [dist.path(index), f"{dist.path(index)}.metadata", f"/{index}/simple/{dist.name}/"]
        return Withdrawal(kind, dist, paths, token, block)

    async def prepare(self, kind):
        """Each node that is up serves it first, so that it has something to forget."""
        each = await kind(next(self._soak.numbers))

        async def warm(gate):
            with suppress(*BROKEN):
                async with asyncio.timeout(5):
                    for path in each.paths * 2:
                        while not await self._is_served(each, gate, path):
                            await asyncio.sleep(0.2)
                self._soak.counts["warmed before a withdrawal"] += 1

        await asyncio.gather(*map(warm, self._cluster.nodes))
        return each

    async def withdraw(self, each, seconds):
        """Take it away, and keep asking each node for it."""
        each.by = await each.act()
        each.at = time.monotonic()
        self.done.append(each)
        self._soak.counts[f"{each.kind}s"] += 1

        async def watch(gate):
            while (age := time.monotonic() - each.at) < seconds:
                with suppress(*BROKEN):
                    await self.probe(each, gate)
                await asyncio.sleep(min(0.1 + age / 2, 1))

        await asyncio.gather(*map(watch, self._cluster.nodes))

    async def _is_served(self, each, gate, path):
        got = await gate.get(path, token=each.token)
        self._soak.require(got.status != 500, f"{each.kind}: 500 {got.reason}")
        return got.status == 200 and ("/simple/" not in path or each.dist.filename in got.text)

    async def probe(self, each, gate):
        soak = self._soak
        async with asyncio.timeout(2):
            is_due = time.monotonic() - each.at > READY_FOR and await gate.is_ok("/-/ready")
            sent = time.monotonic()
            is_served = await self._is_served(each, gate, soak.chance.choice(each.paths))
        if not is_served:
            soak.counts["probes refused"] += 1
            return
        soak.counts["probes served"] += 1
        outages = [end for start, end in self._cluster.outages[gate] if start < time.monotonic()]
        back, age = max(outages, default=0), sent - each.at
        state = f"{each.kind}, {'cut off' if back > each.at else 'connected'}"
        self.latest[state] = max(self.latest[state], age)
        soak.require(gate is not each.by, f"{state}: served by the node that acknowledged it")
        soak.require(not is_due, f"{state}: served by a ready node after {READY_FOR} s")
        # Without a database, a node goes on serving what needs no credential.
        since = each.at if each.token else max(each.at, back)
        soak.require(sent - since < TRUSTED_FOR, f"{state}: served after {TRUSTED_FOR} s")
