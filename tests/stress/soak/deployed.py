"""Three nodes on PostgreSQL, S3 and Redis, under load while each part is killed or damaged."""

import argparse
import asyncio
import json
import random
import time
from contextlib import AsyncExitStack, suppress
from functools import partial

from tests.stress.soak.cluster import Cluster
from tests.stress.soak.load import BROKEN, PUBLIC, Load, Usage, usage
from tests.stress.soak.withdrawals import TRUSTED_FOR, Withdrawals
from tests.support.dists import wheel

CLIENTS = 20
CUT_SECONDS = TRUSTED_FOR + 4
PATIENCE = 90
"""For whatever must happen in the end. A webhook's lease alone is 20 seconds."""
MOST = Usage(mebibytes=250, files=100, sockets=150)
SHORTEST_CALM = 45
"""Over less, a process is still warming up, and only `MOST` is held."""


class Soak(Load):
    def __init__(self, seed, seconds):
        super().__init__(seed)
        self.seconds, self.schedule = seconds, random.Random(seed)
        self.acts |= {self.probe: 10}
        self.private = wheel("private")
        self.events, self.damaged, self.uploaded = set(), set(), {}
        self.peak = Usage(0, 0, 0)
        self.id_tokens = {}

    def credential(self, gate):
        """Half of the clients are jobs, with a new ID token every ten seconds."""
        if self.chance.random() < 0.5:
            return gate.admin
        if (period := int(time.time()) // 10) not in self.id_tokens:
            self.id_tokens = {period: self.cluster.issuer.sign()}
        return self.id_tokens[period]

    def must_have(self, gate, dist):
        by, at = self.uploaded[dist.filename]
        return gate is by or time.monotonic() - at > TRUSTED_FOR

    def acknowledge(self, gate, dist):
        super().acknowledge(gate, dist)
        self.uploaded[dist.filename] = gate, time.monotonic()
        self.events.add(("upload", dist.filename))

    async def probe(self, gate):
        """Ask for something that was taken away, however long ago."""
        if self.withdrawals.done:
            await self.withdrawals.probe(self.chance.choice(self.withdrawals.done), gate)
        absent = await gate.simple(f"absent{self.chance.randrange(20)}", "pypi")  # Uses Redis.
        self.require(absent.status in (404, 502, 503), f"an absent name: {absent.status}")
        return "absent names"

    async def insist(self, request, *also):
        """Try nodes, as a load balancer would, until one does it. Returns it and its answer."""
        async with asyncio.timeout(PATIENCE):
            while True:
                gate = self.chance.choice(self.cluster.connected())
                with suppress(*BROKEN):
                    if (got := await request(gate)).status != 503:
                        assert got.status < 300 or got.status in also, (got.status, got.text)
                        return gate, got
                await asyncio.sleep(0.3)

    async def settle(self, name, condition):
        started = time.monotonic()
        while not await condition():
            if time.monotonic() - started > PATIENCE:
                return self.require(False, f"not after {PATIENCE} s: {name}")
            await asyncio.sleep(0.5)
        return print(f"After {time.monotonic() - started:.1f} s, {name}")

    async def keep_withdrawing(self, until):
        while time.monotonic() < until:
            each = await self.withdrawals.prepare(self.chance.choice(self.withdrawals.kinds))
            await self.withdrawals.withdraw(each, 4)

    async def keep_measuring(self):
        while True:
            for gate in (*self.gates, self.cluster.follower):
                with suppress(OSError):
                    self.peak = Usage(*map(max, self.peak, usage(gate)))
            await asyncio.sleep(1)

    async def damage(self):
        """Each is asked for at once, on every node, since few would be by chance."""
        cluster, chance = self.cluster, self.chance
        recent = self.acknowledged[-30:]
        for dist in chance.sample(PUBLIC, 4) + chance.sample(recent, min(3, len(recent))):
            if chance.random() < 0.6 and await cluster.damage_in_s3(dist, chance):
                self.counts["blobs damaged in S3"] += 1
                if dist not in PUBLIC:
                    self.damaged.add(dist)
            self.counts["local copies damaged"] += cluster.damage_copies(dist, chance)
            for gate in cluster.connected():
                with suppress(*BROKEN):
                    got = await gate.get(dist.path("main"))
                    is_right = got.status != 200 or got.body == dist.data
                    self.require(is_right, f"wrong bytes for {dist.filename}")

    async def round(self, number):
        """One node is cut off while one of each kind of thing is withdrawn, and the rest fails."""
        cluster, withdrawals, schedule = self.cluster, self.withdrawals, self.schedule
        faults = {
            "node kills": partial(cluster.kill_server, self.gates[1]),
            "follower kills": partial(cluster.kill_server, cluster.follower),
            "database kills": partial(cluster.kill_service, cluster.postgres),
            "Redis kills": partial(cluster.kill_service, cluster.redis),
            "issuer kills": cluster.kill_issuer,
        }
        # New settings empty a node's caches, which would hide a change that it had missed.
        alone = [kind for kind in withdrawals.kinds if kind != withdrawals.role]
        async with withdrawals.applying:
            prepared = await asyncio.gather(*map(withdrawals.prepare, alone))
            await asyncio.gather(*(withdrawals.withdraw(each, 1) for each in prepared))
        prepared = await asyncio.gather(*map(withdrawals.prepare, withdrawals.kinds))
        async with asyncio.TaskGroup() as group:
            group.create_task(cluster.cut_off(CUT_SECONDS, silently=number % 2 == 1))
            self.counts["cuts from the database"] += 1
            for each in prepared:
                group.create_task(withdrawals.withdraw(each, CUT_SECONDS + 2))
            await asyncio.sleep(1)
            for name in schedule.sample(list(faults), len(faults)):
                await faults[name](schedule.uniform(0.2, 2 if number else 0.5))
                self.counts[name] += 1
                await self.damage()
        if number:
            await cluster.kill_server(self.gates[2], schedule.uniform(0, 2))
            self.counts["node kills"] += 1
            await asyncio.sleep(schedule.uniform(2, 8))

    async def run(self, folder):
        async with asyncio.timeout(self.seconds + 6 * PATIENCE), AsyncExitStack() as stack:
            await self.start_upstream()
            stack.push_async_callback(self.upstream.stop)
            self.cluster = cluster = await Cluster(folder, stack, self.upstream).start()
            self.gates, self.withdrawals = cluster.nodes, Withdrawals(self, cluster)
            servers = [*self.gates, cluster.follower]
            await self.gates[0].publish(self.private)
            self.events.add(("upload", self.private.filename))
            calm = int(self.seconds / 4) if self.seconds / 4 >= SHORTEST_CALM else 0
            until = time.monotonic() + self.seconds - calm
            async with asyncio.TaskGroup() as group:
                endless = [group.create_task(self.client()) for _ in range(CLIENTS)]
                endless.append(group.create_task(self.keep_measuring()))
                for _ in range(2):
                    group.create_task(self.keep_withdrawing(until + calm - 5))
                for number in range(self.seconds):
                    await self.round(number)
                    if time.monotonic() + CUT_SECONDS > until:
                        break
                if calm:
                    await self.stay_flat(servers, calm, MOST.sockets)
                for task in endless:
                    task.cancel()
            await self.audit()
            for gate in servers:
                cluster.note_crashes(gate)
            self.faults += cluster.crashes

    async def audit(self):
        gates, withdrawals = self.gates, self.withdrawals

        async def are_ready():
            return all([await gate.is_ok("/-/ready") for gate in gates])

        await self.settle("every node is ready", are_ready)
        for gate in gates:
            self.require(await self.upload(gate) == "uploads", "a node takes no upload")
            for each in withdrawals.done:
                with suppress(TimeoutError):
                    await withdrawals.probe(each, gate)
        await self.audit_damage()
        sound = [self.private, *self.acknowledged]
        await asyncio.gather(*(self.require_uploads(gate, sound) for gate in gates))
        await self.audit_follower("without the blocked files", sound)
        for dist in withdrawals.blocked:
            is_served = await self.cluster.follower.is_ok(dist.path("local"))
            self.require(not is_served, f"the follower serves the blocked {dist.filename}")
        for rule in withdrawals.rules:
            await self.insist(
                lambda gate, rule=rule: gate.request("POST", "/-/api/unblock", json=rule)
            )
        await self.audit_follower("with the blocks ended", withdrawals.blocked)
        await self.audit_events()
        await asyncio.gather(*map(self.require_clean_check, (gates[0], self.cluster.follower)))
        for state, seconds in sorted(withdrawals.latest.items()):
            print(f"Last served {seconds:.2f} s after: {state}")
        print(f"The most that a process held: {self.peak}")
        self.require(all(map(int.__le__, self.peak, MOST)), f"a process held more than {MOST}")
        for name in ("installs", "uploads", "probes refused", "warmed before a withdrawal"):
            self.require(self.counts[name], f"there were no {name}")

    async def audit_damage(self):
        """`check` must name each damaged upload and nothing else. Uploading it again mends it."""
        checked = await self.gates[0].command("check", "--repair", "--json", check=False)
        report = json.loads(checked.out)
        named, damaged = report["faults"], {dist.filename for dist in self.damaged}
        self.counts["repaired by check"] = len(report["repaired"])
        self.require(checked.code == bool(named), f"check exited with {checked.code}")
        # A removal that a kill cut short is left alone for ten minutes, and `check` says so.
        self.counts["removals cut short"] = unfinished = self.cluster.unfinished_removals()
        excused = {f"{n + 1} unused blobs could not be removed" for n in range(unfinished)}
        named = [fault for fault in named if fault not in excused]
        self.counts["damaged uploads named by check"] = len(named)
        for fault in named:
            self.require(fault.split()[0] in damaged, f"check: {fault}")
        for filename in damaged - {fault.split()[0] for fault in named}:
            self.require(False, f"check did not name {filename}")
        for dist in self.damaged:
            await self.insist(lambda gate, dist=dist: gate.upload(dist))

    async def audit_follower(self, when, dists):
        origin, follower = self.gates[0], self.cluster.follower

        async def hashes(gate, project):
            page = await gate.simple(project, "local")
            files = page.json()["files"] if page.status == 200 else []
            return {file["filename"]: file["hashes"]["sha256"] for file in files}

        names = await origin.rpc("list_packages_with_serial")
        behind = {*names, *(dist.project for dist in (*dists, *self.withdrawals.blocked))}

        async def agrees():
            for name in list(behind):
                if await hashes(origin, name) == await hashes(follower, name):
                    behind.remove(name)
            return not behind

        await self.settle(f"the follower agrees, {when}", agrees)
        self.require(not behind, f"the follower differs on {sorted(behind)[:10]}")
        await self.require_uploads(follower, dists)

    async def audit_events(self):
        events, after = [], 0
        while page := (await self.gates[2].get(f"/-/api/events?after={after}")).json()["events"]:
            events += page
            after = page[-1]["id"]
        self.require([e["id"] for e in events] == list(range(1, after + 1)), "events have a gap")
        recorded = {}
        for event in events:
            details = event["details"]
            files = details["files"] if event["kind"] == "upload" else []
            for key in (event["subject"], event["reason"], details.get("revision"), *files):
                recorded[event["kind"], key] = event["id"]
        for kind, key in self.events - recorded.keys():
            self.require(False, f"no {kind} event for {key}")
        deliveries = self.cluster.deliveries

        async def has_caught_up():
            return any(event["id"] >= after for event in deliveries)

        await self.settle("the webhook has the last event", has_caught_up)
        # A new webhook starts at the present, so the setting up is not owed to it.
        owed = events[recorded["upload", self.private.filename] - 1 :]
        first = {event["id"]: event for event in deliveries}
        self.require(list(first) == sorted(first), "webhooks came out of order")
        for event in owed:
            self.require(first.get(event["id"]) == event, f"no webhook for a {event['kind']} event")
        self.counts["events"], self.counts["events delivered"] = len(owed), len(first)
        self.counts["repeated deliveries"] = len(deliveries) - len(first)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=6, help="of load; the audit follows")
    parser.add_argument("--seed", type=int, default=1, help="for the order and length of faults")
    arguments = parser.parse_args()
    Soak(arguments.seed, max(1, round(arguments.minutes * 60))).main()
