"""One server: many clients, a faulty upstream, a hundred kills and a disk that fills.

It runs in a mount namespace of its own, where it can make a small disk.
"""

import argparse
import asyncio
import subprocess
from contextlib import suppress

from tests.stress.soak.load import CACHE, Load
from tests.support.gateway import Gateway, standard

CLIENTS, CALM_SECONDS, DEADLINE = 500, 60, 590


class Soak(Load):
    def __init__(self, kills):
        super().__init__(seed=1)
        self.kills = kills

    async def kill_and_fill(self, ballast):
        for kill in range(self.kills):
            await asyncio.sleep(self.chance.uniform(0.3, 1.5))
            if kill % 10 == 5:
                for _ in range(60):  # Again and again, to take what eviction frees.
                    with suppress(OSError), ballast.open("ab", buffering=0) as file:
                        while file.write(bytes(2**20)):
                            pass
                    await asyncio.sleep(0.05)
            await self.gate.kill()
            await self.gate.start()
            ballast.unlink(missing_ok=True)
            self.counts["kills"] += 1

    async def run(self, folder):
        await self.start_upstream()
        config = standard(self.upstream.url, top=CACHE, pypi='ttl = "1s"\ntimeout = "2s"')
        self.gate = gate = Gateway(folder / "server", config, process=True)
        self.gates.append(gate)
        gate.data.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", gate.data], check=True)
        try:
            async with asyncio.timeout(DEADLINE):
                await gate.start()
                clients = [asyncio.create_task(self.client()) for _ in range(CLIENTS)]
                await self.kill_and_fill(gate.data / "ballast")
                await self.stay_flat([gate], CALM_SECONDS, CLIENTS + 200)
                self.require(not any(client.done() for client in clients), "a client died")
                for client in clients:
                    client.cancel()
                refused = self.counts["uploads refused for a full disk"]
                self.require(refused, "the disk never filled")
                await self.require_uploads(gate, self.acknowledged)
                await self.require_clean_check(gate)
        finally:
            await gate.stop()
            await self.upstream.stop()
            subprocess.run(["umount", gate.data], check=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="the sixth is on a full disk")
    Soak(parser.parse_args().kills).main()
