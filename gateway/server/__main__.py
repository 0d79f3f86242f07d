"""The serving process that `wheelgate serve` becomes, with its options as JSON."""

import gc
import json
import sys
from pathlib import Path

gc.set_threshold(1_000_000)  # Imports make many objects and no garbage; see freeze_heap.

from wheelgate.config.loading import Source  # noqa: E402
from wheelgate.core.errors import WheelgateError  # noqa: E402
from wheelgate.gateway.server.process import run  # noqa: E402

if __name__ == "__main__":
    flags = json.loads(sys.argv[-1])
    file = flags.pop("config")
    try:
        run(Source(file and Path(file), flags))
    except WheelgateError as error:
        raise SystemExit(f"Error: {error}") from None
