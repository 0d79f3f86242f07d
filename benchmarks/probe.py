"""A process that asks for one page over and over until its input ends, then prints each wait.

It is a process so that the load, which the benchmark's own loop makes, cannot delay it.
"""

import http.client
import json
import select
import sys
import time
from urllib.parse import urlsplit

INTERVAL = 0.002


def main(url: str, headers: dict[str, str]) -> None:
    parts, waits = urlsplit(url), list[float]()
    connection = http.client.HTTPConnection(parts.netloc, timeout=30)
    while len(waits) < 2 or not select.select([sys.stdin], [], [], INTERVAL)[0]:
        sent = time.perf_counter()
        connection.request("GET", parts.path, headers=headers)
        response = connection.getresponse()
        response.read()
        waits.append((time.perf_counter() - sent) * 1000)
        if response.status != http.HTTPStatus.OK:
            sys.exit(f"{url} answered {response.status}")
        if len(waits) == 1:
            print("ready", flush=True)
    print(json.dumps(waits[1:]))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
