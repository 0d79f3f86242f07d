"""Three nodes and a follower, with all that they depend on, and the ways to break each part."""

import asyncio
import json
import math
import time
from collections import defaultdict
from contextlib import suppress

from aiohttp import web
from aiohttp.test_utils import TestServer
from standardwebhooks import Webhook

from tests.stress.soak.load import CACHE
from tests.support import services
from tests.support.gateway import Gateway, standard
from tests.support.issuer import AUDIENCE, Issuer
from tests.support.programs import Authority, free_port

SECRET = f"whsec_{'A' * 32}"


class Relay:
    """A node's way to the database. When cut, it resets connections or leaves them unanswered."""

    def __init__(self, target):
        self._target, self._writers = target, set()
        self._is_open, self._resets = asyncio.Event(), False
        self._is_open.set()

    async def start(self):
        self.port = free_port()
        self._server = await asyncio.start_server(self._connect, "127.0.0.1", self.port)
        return self

    def cut(self, *, silently):
        if silently:
            self._is_open.clear()
        else:
            self._resets = True
            for writer in self._writers:
                writer.transport.abort()

    def mend(self):
        self._resets = False
        self._is_open.set()

    def close(self):
        self._server.close()
        self.cut(silently=False)

    async def _connect(self, reader, writer):
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))
        writer.close()

    async def _copy(self, reader, writer):
        self._writers.add(writer)
        with suppress(OSError):
            while not self._resets and (data := await reader.read(65536)):
                await self._is_open.wait()
                writer.write(data)
                await writer.drain()
        self._writers.discard(writer)
        writer.close()


def flipped(data, chance):
    at = chance.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


class Cluster:
    """The first node is never killed, so that it shows leaks. The last is the one to cut off."""

    def __init__(self, folder, stack, upstream):
        self._folder, self._stack, self._upstream = folder, stack, upstream
        self.issuer, self._issuer_port = Issuer(), free_port()
        self.deliveries, self._refused = [], set()
        self.crashes = []
        self.outages = defaultdict(list)
        """For each node, the [start, end] of each time that it had no database."""

    async def start(self):
        import obstore.store

        folder, enter = self._folder, self._stack.enter_context
        s3 = services.Seaweed(folder)
        self._stack.callback(s3.stop)
        s3_started = asyncio.create_task(asyncio.to_thread(s3.start))
        self._stack.push_async_callback(asyncio.wait, [s3_started])
        self.postgres = await asyncio.to_thread(enter, services.postgres())
        self.redis = enter(services.redis(folder))
        self.relay = await Relay(self.postgres.port).start()
        self._stack.callback(self.relay.close)
        await self.issuer.start(self._serve_issuer)
        receiver = web.Application()
        receiver.router.add_post("/", self._receive)
        self._receiver = await self._stack.enter_async_context(TestServer(receiver))
        self._authority, secrets = Authority(folder), folder / "secrets"
        secrets.mkdir()
        (secrets / "webhook").write_text(SECRET)
        (folder / "applied.toml").write_text(self.document([]))
        database, blobs = self.postgres.new_database(), s3.settings()
        self._database = database
        self.bucket = obstore.store.S3Store.from_url(
            blobs.split('"')[1],
            config=services.S3_ENVIRONMENT | {"endpoint": s3.endpoint},
            client_options={"allow_http": True},
        )
        shared = f"""{blobs}
            redis = "{self.redis.url}"
            secrets_dir = "{secrets}"
            audience = "{AUDIENCE}"
            blob_cache_size = "8MB"
            [rate_limit]
            uploads = "100000/minute"
            [role.release]
            issuer = "{self.issuer.url}"
            claims = {{ repository = "acme/app" }}
            grants = ["read:*:*", "upload:local:*"]
        """
        relayed = database.replace(f":{self.postgres.port}/", f":{self.relay.port}/")
        self.nodes = [
            self._gateway(f"node{n}", f'database = "{url}"\n{shared}')
            for n, url in enumerate((database, database, relayed))
        ]
        first, second, _ = self.nodes
        await s3_started
        await first.command("apply", folder / "applied.toml", "--force")
        await first.start()
        for node in self.nodes:
            node.admin = first.admin
        await asyncio.gather(*(node.start() for node in self.nodes[1:]))
        (secrets / "follower").write_text(first.admin)
        following = f"""
            [index.local]
            follow = "{second.base}/local/"
            token_file = "{secrets / "follower"}"
            ca_file = "{self._authority.ca_file}"
            interval = "2s"
        """
        self.follower = await self._gateway("follower", following).start()
        return self

    def _gateway(self, name, config):
        config = f'{CACHE}tls_cert = "{self._authority.cert_file}"\n{config}'
        gate = Gateway(self._folder / name, config, process=True, env=services.S3_ENVIRONMENT)
        gate.scheme, gate.ssl, gate.port = "https", self._authority.client(), free_port()
        self._stack.push_async_callback(gate.stop)
        return gate

    def document(self, jobs):
        """The settings to apply, with a role that reads for each of `jobs`."""
        more = f'[webhook.all]\nurl = "{self._receiver.make_url("/")}"\nsecret_file = "webhook"\n'
        for job in jobs:
            more += f"""
                [role.{job}]
                issuer = "{self.issuer.url}"
                claims = {{ repository = "acme/{job}" }}
                grants = ["read:local:*"]
            """
        pypi = 'ttl = "1s"\ntimeout = "2s"\nanonymous_read = true'
        return standard(self._upstream.url, pypi=pypi, more=more)

    async def _serve_issuer(self, app):
        server = TestServer(app, port=self._issuer_port)
        self._issuer_server = await self._stack.enter_async_context(server)
        return server

    async def _receive(self, request):
        event = Webhook(SECRET).verify(await request.read(), dict(request.headers))["data"]
        if event["id"] % 100 == 20 and event["id"] not in self._refused:
            self._refused.add(event["id"])
            return web.Response(status=503)
        self.deliveries.append(event)
        return web.Response()

    def note_crashes(self, gate):
        """Call it before a start, which empties the log."""
        if "Traceback" in gate.log:
            self.crashes.append(f"{gate.folder.name}: {gate.log.partition('Traceback')[2][:3000]}")

    def unfinished_removals(self):
        import psycopg

        with psycopg.connect(self._database) as connection:
            rows = connection.execute("SELECT value FROM state WHERE key LIKE 'tombstone %'")
            return sum(not json.loads(value)["is_done"] for (value,) in rows)

    def connected(self):
        """The nodes that a load balancer would not have drained."""
        is_cut = any(end == math.inf for _, end in self.outages[self.nodes[-1]])
        return self.nodes[:-1] if is_cut else self.nodes

    def _begin_outage(self, nodes):
        outage = [time.monotonic(), math.inf]
        for node in nodes:
            self.outages[node].append(outage)
        return outage

    async def kill_server(self, gate, seconds):
        await gate.kill()
        self.note_crashes(gate)
        await asyncio.sleep(seconds)
        await gate.start()

    async def kill_service(self, service, seconds):
        outage = self._begin_outage(self.nodes if service is self.postgres else [])
        service.kill()
        await asyncio.sleep(seconds)
        await asyncio.to_thread(service.start)
        outage[1] = time.monotonic()

    async def kill_issuer(self, seconds):
        await self._issuer_server.close()
        await asyncio.sleep(seconds)
        await self.issuer.start(self._serve_issuer)

    async def cut_off(self, seconds, *, silently):
        outage = self._begin_outage(self.nodes[-1:])
        self.relay.cut(silently=silently)
        await asyncio.sleep(seconds)
        self.relay.mend()
        outage[1] = time.monotonic()

    async def damage_in_s3(self, dist, chance):
        """Changes a bit, cuts the object short or deletes it. False if it is not stored."""
        key = f"{dist.sha256[:2]}/{dist.sha256[2:]}"
        damaged = chance.choice([flipped(dist.data, chance), dist.data[:-1], None])
        try:
            await self.bucket.head_async(key)
        except FileNotFoundError:
            return False
        await (self.bucket.put_async(key, damaged) if damaged else self.bucket.delete_async(key))
        return True

    def damage_copies(self, dist, chance):
        """Changes a bit of each node's local copy, in place. Returns how many there were."""
        count = 0
        for node in self.nodes:
            path = node.data / "hot" / dist.sha256[:2] / dist.sha256[2:]
            with suppress(FileNotFoundError):
                path.chmod(0o600)
                with path.open("r+b") as file:
                    file.write(flipped(dist.data, chance))
                count += 1
        return count
