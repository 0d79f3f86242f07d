"""A TCP relay that adds a round trip's delay. Arguments: its port, the server's port, seconds."""

import asyncio
import sys
from contextlib import suppress


async def _pass_on(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float
) -> None:
    loop = asyncio.get_running_loop()
    in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def receive() -> None:
        with suppress(OSError):
            while chunk := await reader.read(2**20):
                in_flight.put_nowait((loop.time() + delay, chunk))
        in_flight.put_nowait((0, b""))

    receiving = asyncio.create_task(receive())
    while (item := await in_flight.get())[1]:
        await asyncio.sleep(item[0] - loop.time())
        writer.write(item[1])
    writer.close()
    await receiving


async def main(port: int, target: int, seconds: float) -> None:
    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await asyncio.sleep(seconds)  # The handshake.
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(
            _pass_on(reader, far_writer, seconds / 2), _pass_on(far_reader, writer, seconds / 2)
        )

    await (await asyncio.start_server(relay, "127.0.0.1", port, backlog=1024)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
