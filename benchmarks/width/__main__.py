"""Measure wheelgate alone on synthetic data, at a usual size and at ten times that."""

import argparse
import time

from benchmarks import environments, report
from benchmarks.figures import number
from benchmarks.options import add_selection
from benchmarks.paths import ROOT
from benchmarks.processes import become_client, check_machine, run_main
from benchmarks.verdicts import times
from benchmarks.width import deployments, history, identity, mirrors, scenarios, surface  # noqa: F401 (registers them)
from benchmarks.width.lab import SCENARIOS, Outcome, measure


def lines(name: str, outcome: Outcome) -> list[list[str]]:
    """A heading, then for each figure its label, both values and their ratio."""
    scenario = SCENARIOS[name]
    sizes = (*scenario.sizes, None)[:2]
    heading = f"{name}: {scenario.counting}" if scenario.counting else name
    made = [[heading, *(f"{size:,}" if size else "" for size in sizes), ""]]
    for label, by_size in outcome.figures.items():
        usual, large = values = [by_size.get(size) for size in sizes]
        ratio = times(large / usual) if usual and large is not None else ""
        made.append([label, *("" if value is None else number(value) for value in values), ratio])
    return made + [[failure, "", "", ""] for failure in outcome.failures]


async def main(options: argparse.Namespace) -> int:
    check_machine()
    await environments.install("wheelgate")
    become_client()
    outcomes = {}
    for name in options.only:
        if SCENARIOS[name].needs_tools and not (ROOT / ".tools").exists():
            print(f"{name}: left out, as .ci/tools has not been run\n")
            continue
        started = time.monotonic()
        outcomes[name] = await measure(SCENARIOS[name])
        for place, (label, *cells) in enumerate(lines(name, outcomes[name])):
            print(f"{'  ' * bool(place) + label:<64}", *(f"{cell:>10}" for cell in cells))
        print(f"  [{time.monotonic() - started:.0f} s]\n", flush=True)
    print(f"Raw results: {report.save('width', outcomes)}")
    return int(any(outcome.failures for outcome in outcomes.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.width", description=__doc__)
    add_selection(parser, "--only", SCENARIOS)
    run_main(main(parser.parse_args()))
