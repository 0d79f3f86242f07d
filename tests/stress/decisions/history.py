"""One seed's history: steps, and the checks after each."""

import asyncio
import tempfile
from contextlib import AsyncExitStack
from itertools import product
from pathlib import Path

from tests.stress.decisions.checks import Visit
from tests.stress.decisions.copies import Copies
from tests.stress.decisions.files import PROJECTS
from tests.stress.decisions.settings import INDEXES, OVERLAYS
from tests.stress.decisions.steps import take_step
from tests.stress.decisions.world import World

STEP_TIMEOUT = 300
"""So that a hang is one failed seed, and not the end of a long run."""


class DisagreementError(Exception):
    """The seed and steps that led to a failure, which is its cause."""


async def _check(world, copies, project, is_thorough):
    random, tokens = world.random, world.model.tokens
    project, index = project or random.choice(PROJECTS), random.choice((*INDEXES, *OVERLAYS))
    # Every page is asked for at every step, so each is warm when the next step outdates it.
    for each, name in product(INDEXES, PROJECTS):
        await Visit(world, "admin", each).page(name)
    for each, who in product(INDEXES if is_thorough else [index], tokens):
        visit = Visit(world, who, each)
        for name in PROJECTS if is_thorough else [project]:
            await visit.project(name)
        await visit.catalog()
    checks = [copies.follower, copies.bundle, copies.export]
    for check in checks if is_thorough else [random.choice(checks)]:
        world.history.append(f"({check.__name__} of {index})")
        await world.settle()
        await check(index)


async def live(seed, steps, counts, thorough_every=0):
    """A thorough check takes every route for every index, project and principal."""
    with tempfile.TemporaryDirectory() as folder:
        world = World(seed, Path(folder), counts)
        copies = Copies(world)
        try:
            async with AsyncExitStack() as stack:
                await world.start(stack)
                await copies.start(stack)
                for number in range(1, steps + 1):
                    is_thorough = thorough_every and number % thorough_every == 0
                    async with asyncio.timeout(STEP_TIMEOUT):
                        await _check(world, copies, await take_step(world), is_thorough)
        except Exception as error:
            lines = [f"Seed {seed}:", *world.history, f"FAILED {seed}: {error!r}"]
            raise DisagreementError("\n  ".join(lines)) from error
