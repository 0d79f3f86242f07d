"""The systemd unit, as far as it can be run without systemd as the init process."""

import re
import shlex
from pathlib import Path

import aiohttp
import pytest

from tests.support.gateway import Gateway, standard
from tests.support.programs import BIN, Service, eventually, free_port, run

pytestmark = pytest.mark.services
UNIT = Path(__file__).parents[2] / "deploy/wheelgate.service"


async def test_systemd_accepts_the_unit_and_its_commands_work(upstream, tmp_path):
    port = free_port()
    gate = Gateway(tmp_path, standard(upstream.url, top=f"port = {port}"))
    gate.port, log = port, tmp_path / "wheelgate.log"
    text = UNIT.read_text().replace("/opt/wheelgate/bin", str(BIN))
    text = text.replace("/etc/wheelgate", str(tmp_path))
    (unit := tmp_path / UNIT.name).write_text(text)
    assert UNIT.name not in (await run("systemd-analyze", "verify", unit, cwd=tmp_path)).err

    start, *reload = map(shlex.split, re.findall(r"^Exec(?:Start|Reload)=(.*)", text, re.MULTILINE))
    async with aiohttp.ClientSession() as gate.session:
        with Service(port, *start, cwd=tmp_path) as service:
            await eventually(lambda: "serving on" in log.read_text(), 60)
            for command in reload:
                words = [word.replace("$MAINPID", str(service._process.pid)) for word in command]
                await run(*words, cwd=tmp_path)
            await eventually(lambda: "Reloaded" in log.read_text())
            assert await gate.is_ok("/-/ready")
    assert service._process.returncode == 0
