"""python -m tests.stress.decisions --minutes 60"""

import argparse
import asyncio
import itertools
import logging
import sys
import time
import traceback
from collections import Counter

from tests.stress.decisions.history import DisagreementError, live


def main():
    parser = argparse.ArgumentParser(description="Hold every route to a model, seed after seed.")
    parser.add_argument("--minutes", type=float, default=0, help="without it, one seed is run")
    parser.add_argument("--seed", type=int, default=1000, help="the first seed")
    parser.add_argument("--steps", type=int, default=40, help="for each seed")
    parser.add_argument("--thorough-every", type=int, default=40, metavar="STEPS")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    counts, failed, end = Counter(), [], time.monotonic() + 60 * options.minutes
    for seed in itertools.count(options.seed):
        try:
            asyncio.run(live(seed, options.steps, counts, options.thorough_every))
        except DisagreementError as error:
            failed.append(seed)
            print(error, flush=True)
            if not isinstance(error.__cause__, AssertionError):
                traceback.print_exception(error.__cause__)
        counts["seeds"] += 1
        if time.monotonic() >= end:
            break
    for name in sorted(counts, key=lambda name: (":" in name, name)):
        print(f"{counts[name]:>12,}  {name}")
    print(f"{len(failed):>12,}  failed seeds", *failed)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
