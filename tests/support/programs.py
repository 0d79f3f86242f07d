"""Running real programs, cut off from the settings of the machine that they run on."""

import asyncio
import os
import sys
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent
WHEELGATE = BIN / "wheelgate"
_INHERITED = ("PATH", "LANG", "TMPDIR", "LD_LIBRARY_PATH")


def environment(home, **more):
    kept = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return kept | {
        "HOME": str(home),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_INPUT": "1",
        "UV_PYTHON": sys.executable,
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_NO_CACHE": "1",
        "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
        "COLUMNS": "400",
        **more,
    }


@dataclass
class Ran:
    code: int
    out: str
    err: str


async def run(*command, cwd, env=None, check=True, timeout=120):
    process = await asyncio.create_subprocess_exec(
        *map(str, command),
        cwd=cwd,
        env=environment(cwd, **(env or {})),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        out, err = await asyncio.wait_for(process.communicate(), timeout)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    ran = Ran(process.returncode, out.decode(), err.decode())
    assert ran.code == 0 or not check, f"{command} failed:\n{ran.out}\n{ran.err}"
    return ran


async def install(tool, index_url, *requirements, cwd, env=None):
    """Install with pip or uv into a new folder, and return the {name: version} that it holds."""
    target = cwd / f"installed-{len(list(cwd.glob('installed-*')))}"
    program = [BIN / "pip", "--no-cache-dir"] if tool == "pip" else [BIN / "uv", "pip"]
    options = ["--target", target, "--index-url", index_url]
    await run(*program, "install", *options, *requirements, cwd=cwd, env=env)
    return dict(info.stem.lower().split("-") for info in target.glob("*.dist-info"))


async def eventually(condition, timeout=15):
    """Wait for a function, plain or async, to return something true."""
    async with asyncio.timeout(timeout):
        while True:
            result = condition()
            if result := await result if asyncio.iscoroutine(result) else result:
                return result
            await asyncio.sleep(0.02)
