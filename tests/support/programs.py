"""Running real programs, cut off from the settings of the machine that they run on."""

import asyncio
import os
import random
import signal
import socket
import ssl
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import trustme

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


def tool(environment_name, program):
    """One of those that .ci/tools installs."""
    path = Path(__file__).parents[2] / ".tools" / environment_name / "bin" / program
    assert path.exists(), f"{path} is missing: run .ci/tools"
    return path


def free_port():
    """From below the range that the kernel hands out, so no other test's socket takes it."""
    while True:
        port = random.SystemRandom().randrange(10_000, 30_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class Service:
    """A server that listens on a loopback port, and can be stopped and started again."""

    def __init__(self, port, *command, cwd, env=None, stop_signal=signal.SIGTERM, **options):
        self.port = port
        self._command = list(map(str, command))
        self._options = {"cwd": cwd, "env": environment(cwd, **(env or {})), **options}
        self._log = cwd / f"{Path(self._command[0]).name}.log"
        self._stop_signal = stop_signal
        self._process = None

    def start(self):
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log, **self._options)
        for _ in range(1200):
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
                return self
            assert self._process.poll() is None, self._log.read_text()
            time.sleep(0.05)
        raise AssertionError(self._log.read_text())

    def stop(self):
        if self._process and self._process.poll() is None:
            self._process.send_signal(self._stop_signal)
            self._process.wait()

    def kill(self):
        """SIGKILL for it and its children. It is stopped first, so that it makes no more."""
        pid = self._process.pid
        self._process.send_signal(signal.SIGSTOP)
        for status in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):
                if f"\nPPid:\t{pid}\n" in status.read_text():
                    os.kill(int(status.parent.name), signal.SIGKILL)
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class Authority:
    """A private CA, and one certificate from it for loopback, as files."""

    def __init__(self, folder):
        ca = trustme.CA()
        self.ca_file, self.cert_file = folder / "ca.pem", folder / "cert.pem"
        ca.cert_pem.write_to_path(self.ca_file)
        ca.issue_cert("127.0.0.1", "localhost").private_key_and_cert_chain_pem.write_to_path(
            self.cert_file
        )

    def client(self):
        return ssl.create_default_context(cafile=self.ca_file)

    def server(self, *, require_certificate=False):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca_file)
        context.load_cert_chain(self.cert_file)
        context.verify_mode = ssl.CERT_REQUIRED if require_certificate else ssl.CERT_NONE
        return context
