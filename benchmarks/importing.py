"""The import of many small files, and their export as a static tree.

Run it as `python -m benchmarks.importing`.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks.air_gap import WHEELGATE, measure
from benchmarks.errors import require
from benchmarks.paths import WORK
from benchmarks.processes import isolated
from benchmarks.synthetic import wheel_name, write_wheel

SECONDS_FOR_A_FILE = 3 / 5000


def write_wheels(folder: Path, files: int, projects: int, size: int) -> None:
    folder.mkdir()
    for number in range(files):
        name, version = f"project{number % projects}", f"1.{number // projects}"
        with (folder / wheel_name(name, version)).open("wb") as file:
            write_wheel(file, name, version, size)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--projects", type=int, default=500)
    parser.add_argument("--size", type=int, default=4096, help="of each file, in bytes")
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        folder = Path(name)
        write_wheels(folder / "wheels", options.files, options.projects, options.size)
        load, export = ("import", "local", "wheels"), ("export", "local", "tree")
        steps = {"import": load, "import again": load, "export": export, "export again": export}
        costs = {label: measure(folder, (WHEELGATE, *words)) for label, words in steps.items()}
        checked = subprocess.check_output(
            [WHEELGATE, "check", "--json"], cwd=folder, env=isolated()
        )
        require(json.loads(checked)["files"] == options.files, "Not every file was imported")
    for label, cost in costs.items():
        print(f"{label}, {options.files:,} files: {cost.seconds:.1f} s and {cost.peak_mib:.0f} MiB")
    limit = options.files * SECONDS_FOR_A_FILE
    is_met = costs["import"].seconds <= limit
    print(f"import in at most {limit:.1f} s: {'met' if is_met else 'MISSED'}")
    return 0 if is_met else 1


if __name__ == "__main__":
    raise SystemExit(main())
