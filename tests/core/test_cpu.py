import asyncio
import threading

from wheelgate.core.cpu import PER_TURN, compute, pace


async def test_paced_tasks_go_in_order_and_leave_the_loop_its_turns():
    turn, passed = 0, []

    async def work(number):
        await pace()
        passed.append((turn, number))

    tasks = [asyncio.create_task(work(number)) for number in range(100)]
    await asyncio.sleep(0)
    tasks[50].cancel()
    while len(passed) < 99:
        turn += 1
        await asyncio.sleep(0)
    turns, numbers = zip(*passed, strict=True)
    assert list(numbers) == [n for n in range(100) if n != 50]
    assert max(map(turns.count, turns)) == PER_TURN


async def test_small_work_does_not_wait_for_large():
    release = threading.Event()
    large = [asyncio.create_task(compute(n, release.wait)) for n in (30_000, 30_000, 1e6, 1e6)]
    await asyncio.sleep(0)
    assert await compute(1000, lambda: "done") == "done"
    release.set()
    await asyncio.gather(*large)


async def test_work_that_has_begun_goes_before_new_work():
    order = []

    async def request(number):
        await pace(is_new=True)
        order.append(("begun", number))
        await pace()
        order.append(("done", number))

    await asyncio.gather(*map(request, range(40)))
    assert order.index(("done", 0)) < order.index(("begun", 10))
    assert [number for step, number in order if step == "done"] == list(range(40))
