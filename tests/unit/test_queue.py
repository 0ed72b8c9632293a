"""The promises in the work queue's opening comment."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvloop

from muster_kube import queue as queue_module
from muster_kube.errors import Unreachable
from muster_kube.queue import WorkQueue
from tests.harness.waiting import eventually
from tests.harness.watching import running


class Work:
    """Each run waits for its turn, and fails with the next of `failures`."""

    def __init__(self, workers):
        self.runs, self.failures = [], []
        self.may_finish = asyncio.Event()
        self.queue = WorkQueue("test", self._reconcile, workers=workers)

    async def _reconcile(self, key):
        self.runs.append(key)
        await self.may_finish.wait()
        if self.failures:
            raise self.failures.pop()

    async def until(self, runs):
        await eventually(lambda: "".join(self.runs) == runs, timeout=10)


async def test_a_key_never_runs_twice_at_once_and_adds_during_a_run_cause_one_more():
    work = Work(workers=8)
    for key in "aaa":
        work.queue.add(key)
    async with running(work.queue.run()):
        await work.until("a")
        for key in "aaab":
            work.queue.add(key)
        await work.until("ab")
        work.may_finish.set()
        await work.until("aba")
        work.queue.add("c")
        await work.until("abac")


async def test_keys_wait_for_a_worker_and_adding_one_that_waits_changes_nothing():
    work = Work(workers=2)
    async with running(work.queue.run()):
        for key in "abc":
            work.queue.add(key)
        await work.until("ab")
        for key in "cd":
            work.queue.add(key)
        work.may_finish.set()
        await work.until("abcd")


async def test_a_key_that_fails_or_crashes_runs_until_it_works():
    work = Work(workers=1)
    work.failures += [Unreachable("down"), RuntimeError("a bug")]
    work.may_finish.set()
    async with running(work.queue.run()):
        work.queue.add("a")
        await work.until("aaa")


async def test_a_key_that_backs_off_holds_no_worker_and_runs_at_once_when_added(monkeypatch):
    monkeypatch.setattr(queue_module, "backoff", lambda *_, **__: 3600)
    work = Work(workers=1)
    work.failures.append(Unreachable("down"))
    work.may_finish.set()
    async with running(work.queue.run()):
        for key in "ab":
            work.queue.add(key)
        await work.until("ab")
        work.queue.add("a")
        await work.until("aba")


@pytest.mark.parametrize("delays", [(3600, 0.01), (0.01, 3600)])
async def test_the_earliest_of_several_delays_counts(delays):
    work = Work(workers=1)
    async with running(work.queue.run()):
        work.queue.add_after("z", 3600)
        for seconds in delays:
            work.queue.add_after("a", seconds)
        await work.until("a")


def test_a_delay_of_nothing_can_be_asked_for_twice_on_the_loop_that_the_daemons_use():
    async def scenario():
        ran = asyncio.Queue()
        queue = WorkQueue("test", ran.put)
        for seconds in (0, 5):
            queue.add_after("key", seconds)
        running = asyncio.create_task(queue.run())
        key = await asyncio.wait_for(ran.get(), 2)
        running.cancel()
        return key

    with ThreadPoolExecutor(1) as thread:  # Away from the loop that the other tests share.
        assert thread.submit(uvloop.run, scenario()).result() == "key"
