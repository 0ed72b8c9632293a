"""A de-duplicating work queue.

A key never runs twice at once. Adding it while it waits changes nothing, and adding it while it
runs causes exactly one more run. A key that fails is run again after a backoff, or as soon as it is
added again; while it backs off it holds no worker.
"""

import asyncio
from collections.abc import Awaitable, Callable
from http import HTTPStatus

import structlog
import tenacity

from muster_kube.errors import KubeError, has_code
from muster_kube.retry import backoff
from muster_kube.waiting import wait_at_most

log = structlog.get_logger()


class WorkQueue:
    def __init__(
        self, name: str, reconcile: Callable[[str], Awaitable[None]], *, workers: int = 8
    ) -> None:
        self._name = name
        self._reconcile = reconcile
        self._workers = asyncio.Semaphore(workers)
        self._fresh: asyncio.Queue[str] = asyncio.Queue()
        # Has each key that waits, runs or backs off. Its event is set while another run is owed.
        self._active: dict[str, asyncio.Event] = {}
        self._timers: dict[str, tuple[float, asyncio.Handle]] = {}

    def add(self, key: str) -> None:
        if key not in self._active:
            self._active[key] = asyncio.Event()
            self._fresh.put_nowait(key)
        self._active[key].set()

    def add_after(self, key: str, seconds: float) -> None:
        """Of several such requests for one key, the earliest counts."""
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds  # Kept here, because uvloop's handles do not all know theirs.
        if key in self._timers:
            earlier, timer = self._timers[key]
            if earlier <= due:
                return
            timer.cancel()
        self._timers[key] = due, loop.call_later(seconds, self._due, key)

    async def run(self) -> None:
        """May be run again after it is cancelled, and then does what was left undone."""
        self._fresh = asyncio.Queue()
        for key, owed in self._active.items():
            owed.set()
            self._fresh.put_nowait(key)
        async with asyncio.TaskGroup() as tasks:
            while True:
                key = await self._fresh.get()
                tasks.create_task(self._work(key), name=f"{self._name} {key}")

    def _due(self, key: str) -> None:
        del self._timers[key]
        self.add(key)

    async def _work(self, key: str) -> None:
        owed = self._active[key]

        async def once() -> None:
            async with self._workers:
                owed.clear()
                await self._reconcile(key)

        async def sleep(seconds: float) -> None:
            await wait_at_most(seconds, owed)

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Exception),
            wait=lambda attempt: backoff(attempt, cap=30),
            sleep=sleep,
            before_sleep=lambda attempt: self._log(key, attempt),
        )
        while owed.is_set():
            await retrying(once)
        del self._active[key]

    def _log(self, key: str, attempt: tenacity.RetryCallState) -> None:
        error = attempt.outcome.exception() if attempt.outcome else None
        if not isinstance(error, KubeError):
            log.error("reconcile crashed", queue=self._name, key=key, exc_info=error)
        elif has_code(error, HTTPStatus.CONFLICT):
            log.debug("reconcile read a stale copy", queue=self._name, key=key)
        else:
            log.warning("reconcile failed", queue=self._name, key=key, error=str(error))
