"""A few fixed seeds of `python -m tests.stress.decisions`."""

from collections import Counter

import pytest

from tests.stress.decisions.history import live


@pytest.mark.parametrize("seed", [3, pytest.param(5, marks=pytest.mark.services)])
async def test_every_route_agrees_with_the_model(seed):
    await live(seed, 18, Counter())
