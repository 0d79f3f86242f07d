"""Runs those of `parsers.py`, or `http`, on made-up input, with at most 1 GiB and 5 s for each.

python -m tests.stress.fuzz NAME... SECONDS     guided by coverage; it needs atheris
python -m tests.stress.fuzz NAME... values      each odd value in each place
python -m tests.stress.fuzz NAME... growth      looks for time that grows faster than the input
"""

import multiprocessing
import resource
import signal
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests.stress.mutations import ODD_VALUES, stretches, with_odd_values

MEBIBYTES, SECONDS = 1024, 5
SHORT, LONG = 2000, 16_000


@contextmanager
def target(name):
    """A function of bytes, and its seeds. Imported late, so that atheris can instrument it."""
    from tests.stress import http_front
    from tests.stress.parsers import PARSERS, survives

    if name == "http":
        with http_front.blocking_check() as check:
            yield check, http_front.SEEDS
    else:
        (parser,) = (each for each in PARSERS if each.__name__ == name)
        yield partial(survives, parser), PARSERS[parser]


def guided(names, seconds):
    """Instrumenting is slow, so it is done once. Returns how many of them failed."""
    import atheris

    with atheris.instrument_imports(include=["wheelgate"], enable_loader_override=False):
        import tests.stress.parsers
        import tests.support.gateway  # noqa: F401

    failures = 0
    for name in names:
        print(f"Fuzzing {name}", file=sys.stderr, flush=True)
        process = multiprocessing.get_context("fork").Process(target=fuzz, args=(name, seconds))
        process.start()
        process.join()
        failures += process.exitcode != 0
    return failures


def fuzz(name, seconds):
    import atheris

    with target(name) as (check, seeds):
        corpus = Path(tempfile.mkdtemp(prefix=f"fuzz-{name}-"))
        for number, seed in enumerate(seeds):
            (corpus / str(number)).write_bytes(seed)
        words = corpus.with_suffix(".dict")
        spelled = ("".join(f"\\x{b:02x}" for b in v) for v in ODD_VALUES if len(v) < 64)
        words.write_text("".join(f'"{each}"\n' for each in spelled))
        limits = f"-max_total_time={seconds}", f"-timeout={SECONDS}", f"-rss_limit_mb={MEBIBYTES}"
        options = *limits, f"-dict={words}", f"-artifact_prefix={corpus}/"
        atheris.Setup([sys.argv[0], str(corpus), *options], check)
        atheris.Fuzz()


def seconds_for(check, data):
    started = time.process_time()
    signal.alarm(SECONDS)
    try:
        check(data)
    finally:
        signal.alarm(0)
    return time.process_time() - started


def try_stretch(check, start, piece, end):
    def seconds(length):
        return seconds_for(check, start + piece * (length // len(piece)) + end)

    if (long := seconds(LONG)) > 0.05 and min(long, seconds(LONG)) > seconds(SHORT) * 24:
        raise TimeoutError("eight times the input took over 24 times as long")


def sweep(name, mode):
    """Prints each distinct fault, and returns how many there were."""

    def time_out(*_):
        raise TimeoutError(f"it took over {SECONDS} s")

    signal.signal(signal.SIGALRM, time_out)
    resource.setrlimit(resource.RLIMIT_DATA, (MEBIBYTES << 20, MEBIBYTES << 20))
    faults, count = set(), 0
    with target(name) as (check, seeds):
        if mode == "values":
            attempt, cases = seconds_for, ((d,) for s in seeds for d in with_odd_values(s))
        else:
            attempt, cases = try_stretch, (each for s in seeds for each in stretches(s))
        for case in cases:
            count += 1
            try:
                attempt(check, *case)
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                ours = [each for each in frames if "/src/wheelgate/" in each.filename]
                place = f"{ours[-1].filename}:{ours[-1].lineno}" if ours else case[0][-20:]
                if (fault := (type(error), place)) not in faults:
                    faults.add(fault)
                    print(f"{place}: {error!r:.200}", *(each[-60:] for each in case[:2]))
    print(f"{name}: {count} inputs, {len(faults)} faults")
    return len(faults)


if __name__ == "__main__":
    *names, mode = sys.argv[1:]
    sys.exit((guided(names, mode) if mode.isdigit() else sum(sweep(n, mode) for n in names)) > 0)
