"""Results on the terminal, as JSON, and in docs/performance.md."""

import os
import platform
import re
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from benchmarks import chart
from benchmarks.errors import require
from benchmarks.paths import ROOT, WORK
from benchmarks.verdicts import Results, judge

DOCUMENT = ROOT / "docs" / "performance.md"


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, Python {platform.python_version()}"


def save(kind: str, results: object) -> Path:
    path = WORK / f"{kind}-{datetime.now(UTC):%Y%m%d-%H%M%S}.json"
    path.write_bytes(msgspec.json.format(msgspec.json.encode(results)))
    return path


def print_row(name: str, results: Results, seconds: float) -> None:
    verdict = judge(name, results)
    print(f"{name}: {verdict.row.title} ({verdict.row.unit}) [{seconds:.0f} s]")
    for server, cell in results[name].items():
        print(f"  {server:<12} {cell}{f': {cell.failure}' if cell.failure else ''}")
    if verdict.ratio:
        print(f"  {verdict.comparison}; target {verdict.target}: {verdict.outcome}")
    print(flush=True)


def table(results: Results) -> str:
    servers = list(dict.fromkeys(server for cells in results.values() for server in cells))
    lines = [["Workload", *servers, "Against the best other", "Target", "Outcome"]]
    lines.append(["---"] * len(lines[0]))
    for name, cells in results.items():
        verdict = judge(name, results)
        figures = (str(cells.get(server, "")) for server in servers)
        title = f"{verdict.row.title} ({verdict.row.unit})"
        lines.append([title, *figures, verdict.comparison, verdict.target, verdict.outcome])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def write_section(marker: str, text: str) -> None:
    start, end = f"<!-- {marker}:start -->", f"<!-- {marker}:end -->"
    before, _, rest = DOCUMENT.read_text().partition(start)
    _, found, after = rest.partition(end)
    require(found, f"{DOCUMENT} lacks {start} or {end}")
    DOCUMENT.write_text(f"{before}{start}\n{text}\n{end}{after}")


def write(set_name: str, conditions: str, results: Results) -> None:
    image = "performance.svg" if set_name == "tuning" else f"performance-{set_name}.svg"
    title = f"How many times better than the best peer, on the {set_name} set"
    verdicts = [judge(name, results) for name in results]
    DOCUMENT.with_name(image).write_text(chart.draw(title, verdicts))
    write_section(set_name, f"![{title}]({image})\n\n{table(results)}\n\n{conditions}")
