"""One round of the deployed soak's faults."""

import sys
from pathlib import Path

import pytest

from tests.support.programs import run

pytestmark = pytest.mark.services


@pytest.mark.timeout(660)  # Past the soak's own limit, so that it is the one to end its servers.
async def test_a_cluster_keeps_its_promises_through_each_fault():
    soak = [sys.executable, "-m", "tests.stress.soak.deployed", "--minutes", "0.35"]
    ran = await run(*soak, cwd=Path(__file__).parents[2], timeout=600)
    assert ran.out.endswith("No faults\n")
    for fault in ("node", "follower", "database", "Redis", "issuer"):
        assert f" 1 {fault} kills" in ran.out
