"""One virtual environment for each server."""

import hashlib
import sys
import tomllib
from pathlib import Path

from benchmarks.paths import BIN, HERE, ROOT, WORK
from benchmarks.processes import run

_PEER_PINS = HERE / "constraints.txt"
_OWN_PINS = ROOT / "constraints.txt"
_PROJECT = ROOT / "pyproject.toml"
_REQUIREMENTS = {
    "wheelgate": ("-c", _OWN_PINS, "-e", ROOT),
    "peryx": ("-c", _PEER_PINS, "peryx"),
    "devpi": ("-c", _PEER_PINS, "devpi-server"),
    "proxpi": ("-c", _PEER_PINS, "proxpi", "gunicorn"),
}


def programs(server: str) -> Path:
    return WORK / "env" / server / "bin"


async def install(server: str) -> None:
    folder = programs(server).parent
    inputs = (_OWN_PINS, _PROJECT) if server == "wheelgate" else (_PEER_PINS,)
    state = hashlib.sha256(b"".join(path.read_bytes() for path in inputs) + sys.version.encode())
    stamp = folder / f"installed-{state.hexdigest()[:16]}"
    if not stamp.exists():
        print(f"Installing {server}", file=sys.stderr)
        await run(BIN / "uv", "venv", "--clear", "--python", sys.executable, folder)
        options = ("--python", folder, "--compile-bytecode")
        await run(BIN / "uv", "pip", "install", *options, *_REQUIREMENTS[server])
        stamp.touch()
    if server == "wheelgate":
        # An editable install leaves the source to be compiled by the first start.
        wheel = tomllib.loads(_PROJECT.read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
        await run(
            sys.executable, "-m", "compileall", "-q", *(ROOT / p for p in wheel["only-include"])
        )


def version(server: str) -> str:
    infos = programs(server).parent.glob(f"lib/*/site-packages/{server}*.dist-info")
    names = dict(info.stem.split("-") for info in infos)
    return names.get(server) or names[f"{server}_server"]
