"""Measure wheelgate beside its peers, on loopback."""

import argparse
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path

from benchmarks import environments, report
from benchmarks.client import new_session
from benchmarks.options import add_selection, positive
from benchmarks.paths import WORK
from benchmarks.processes import become_client, check_machine, run_main
from benchmarks.projects import SETS, ProjectSet, project_set
from benchmarks.rig import Rig
from benchmarks.rows import ROWS, measure
from benchmarks.servers import SERVERS, Certificate
from benchmarks.upstream import run_upstream
from benchmarks.verdicts import Results, judge
from benchmarks.workloads import NO_PROXY, synthetic_catalog


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add_selection(parser, "--rows", ROWS)
    add_selection(parser, "--servers", [*SERVERS, "no-proxy"])
    parser.add_argument("--set", choices=SETS, default="tuning", help="the projects to use")
    parser.add_argument("--rounds", type=positive, default=3, help="default: 3")
    parser.add_argument("--seconds", type=positive, default=2, help="of each round; default: 2")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    options.servers = [name if name in SERVERS else NO_PROXY for name in options.servers]
    return options


def describe_conditions(options: argparse.Namespace, projects: ProjectSet) -> str:
    sizes = [projects.catalog.served_size(project) / 1e6 for project in projects.pins]
    files = sum(len(projects.catalog.entries(project)) for project in projects.pins)
    versions = (f"{s} {environments.version(s)}" for s in options.servers if s in SERVERS)
    return (
        f"`{' '.join(projects.requirements)}` resolve to {len(sizes)} projects: {files:,} files, "
        f"{sum(sizes):.0f} MB of JSON, the largest page {max(sizes):.1f} MB. "
        f"Rounds: {options.rounds} of {options.seconds} s. "
        f"{'; '.join([*versions, report.machine()])}."
    )


async def run_rows(options: argparse.Namespace, projects: ProjectSet) -> Results:
    results: Results = {}
    synthetic = synthetic_catalog()
    async with AsyncExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="run-", dir=WORK)))
        serving = run_upstream(scratch, projects.catalog, synthetic)
        upstream = await stack.enter_async_context(serving)
        certificate = Certificate(scratch)
        session = await stack.enter_async_context(new_session(certificate.trust))
        rig = Rig(projects, synthetic, upstream, session, scratch, options.seconds, certificate)
        stack.enter_context(closing(rig))
        for name in options.rows:
            started = time.monotonic()
            results[name] = await measure(ROWS[name], rig, options.servers, options.rounds)
            report.print_row(name, results, time.monotonic() - started)
    return results


async def main(options: argparse.Namespace) -> int:
    check_machine()
    for server in SERVERS.keys() & options.servers:
        await environments.install(server)
    projects = await project_set(options.set)
    conditions = describe_conditions(options, projects)
    print(conditions, end="\n\n", flush=True)
    become_client()
    results = await run_rows(options, projects)
    verdicts = {name: judge(name, results) for name in results}
    for name, verdict in verdicts.items():
        if verdict.outcome != "not compared":
            print(f"{name:<14} {verdict.comparison:>19}  {verdict.outcome} ({verdict.target})")
    raw = {"options": vars(options), "conditions": conditions, "rows": results}
    print(f"Raw results: {report.save(options.set, raw)}")
    if options.write:
        report.write(options.set, conditions, results)
    return int(any(cell.failure for cells in results.values() for cell in cells.values()))


if __name__ == "__main__":
    run_main(main(parse_options()))
