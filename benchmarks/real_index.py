"""Lock and install large real projects, once directly from PyPI and once through a new gateway."""

import argparse
import os
import shutil
import ssl
import sys
import tempfile
import time
import tomllib
from pathlib import Path

from benchmarks.errors import require
from benchmarks.locking import cold_gateway, lock
from benchmarks.options import add_selection
from benchmarks.paths import BIN, WORK
from benchmarks.processes import become_client, isolated, run, run_main
from benchmarks.projects import CUTOFF
from wheelgate.config.loading import pypi_url

PROJECTS = {
    "airflow": "apache-airflow[postgres]",
    "jupyter": "jupyter pandas scipy matplotlib scikit-learn",
    "gradio": "transformers datasets gradio",
    "dagster": "dagster dagster-webserver",
    "wagtail": "wagtail celery django-allauth sentry-sdk boto3",
}


def network_settings() -> dict[str, str]:
    """This machine's proxies and trusted certificates."""
    proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    certificates = ssl.get_default_verify_paths().cafile
    return proxies | dict.fromkeys(
        ["SSL_CERT_FILE", "PIP_CERT"] if certificates else [], certificates
    )


async def use(
    tool: str, index: str, wanted: list[str], scratch: Path
) -> tuple[list[float], object]:
    """The seconds of a lock and of an install of what it pins, and what they came to."""
    env, target, pins = network_settings(), scratch / "installed", scratch / "pins.txt"
    client = isolated(UV_PYTHON=sys.executable, TMPDIR=str(scratch), **env)
    if tool == "uv":
        locking, locked = await lock(index, wanted, scratch, "--exclude-newer", CUTOFF, **env)
        pins.write_text(locked)
        install = "pip", "install", "--no-cache", "--no-config", "--default-index", index
    else:
        options, started = ("--no-cache-dir", "--index-url", index), time.perf_counter()
        limit = "--uploaded-prior-to", CUTOFF
        text = await run(BIN / "pip", "lock", *options, *limit, "-qo-", *wanted, env=client)
        locking, packages = time.perf_counter() - started, tomllib.loads(text)["packages"]
        files = [each.get("wheels") or [each["sdist"]] for each in packages]
        locked = sorted((file["name"], file["hashes"]) for each in files for file in each)
        pins.write_text("\n".join(f"{each['name']}=={each['version']}" for each in packages))
        install = "install", "--no-compile", *options
    started = time.perf_counter()
    await run(BIN / tool, *install, "--no-deps", "--target", target, "-r", pins, env=client)
    installing = time.perf_counter() - started
    installed = sorted(info.name for info in target.glob("*.dist-info"))
    shutil.rmtree(target)
    return [locking, installing], (locked, installed)


async def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_index", description=__doc__)
    add_selection(parser, "--only", PROJECTS)
    add_selection(parser, "--tools", ["uv", "pip"])
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    become_client()
    print("| Project | Tool | Installed | Lock: direct, cold, again (s) | Install: the same (s) |")
    print("| --- " * 5 + "|")
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        scratch = Path(folder)
        for name in options.only:
            for tool in options.tools:
                wanted = PROJECTS[name].split()
                runs = [await use(tool, pypi_url(), wanted, scratch)]
                async with cold_gateway(scratch, pypi_url(), **network_settings()) as gateway:
                    runs += [await use(tool, gateway.simple, wanted, scratch) for _ in range(2)]
                times, results = zip(*runs, strict=True)
                require(results.count(results[0]) == 3, f"{name} differs with {tool}")
                cells = (", ".join(f"{s:.1f}" for s in step) for step in zip(*times, strict=True))
                print(
                    f"| {name} | {tool} | {len(results[0][1])} | {' | '.join(cells)} |", flush=True
                )
    return 0


if __name__ == "__main__":
    run_main(main())
