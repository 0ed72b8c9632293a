"""Limits how many members send snapshots at once, since each waits on disk for its End.

A member past the limit is told nothing: its Want comes later, in order of arrival, and its
heartbeats and other kinds' deltas go on meanwhile. A turn lasts until its snapshots are committed.
It is cut short only while another member waits, so a slow link alone is never a fault.
"""

import asyncio
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NoReturn

from grpc import StatusCode

from muster_hub.refusal import Refusal
from muster_proto.limits import (
    CONCURRENT_SNAPSHOTS,
    SNAPSHOT_BYTES_PER_SECOND,
    SNAPSHOT_STALL_SECONDS,
    SNAPSHOT_TURN_SECONDS,
)

_TICK_SECONDS = 1.0


class Places:
    def __init__(self) -> None:
        self.taken = 0
        self.waiting = 0
        self._free = asyncio.Semaphore(CONCURRENT_SNAPSHOTS)

    async def take(self) -> None:
        self.waiting += 1
        try:
            await self._free.acquire()
        finally:
            self.waiting -= 1
        self.taken += 1

    def give_back(self) -> None:
        self.taken -= 1
        self._free.release()


class Turns:
    """Those of one session. `grant` sends the Want for some buckets of a kind."""

    def __init__(self, places: Places, grant: Callable[[str, Sequence[int]], None]) -> None:
        self._places = places
        self._grant = grant
        self._asked: dict[str, Sequence[int]] = {}
        self._sending: set[str] = set()
        self._changed = asyncio.Event()
        self._slack = 0.0
        self._is_excused = False

    @property
    def waits_for_hub(self) -> bool:
        return self._is_excused or bool(self._asked and not self._sending)

    def ask(self, kind: str, buckets: Sequence[int]) -> None:
        if buckets:
            self._asked[kind] = array("I", buckets)
            self._changed.set()
        else:  # Nothing will be sent, so a member that is in step never queues.
            self._grant(kind, buckets)

    def drop(self, *kinds: str) -> None:
        """Their snapshots are committed or abandoned."""
        for kind in kinds:
            self._asked.pop(kind, None)
            self._sending.discard(kind)
        self._changed.set()

    def progressed(self, size: int) -> None:
        self._slack = min(self._slack + size / SNAPSHOT_BYTES_PER_SECOND, SNAPSHOT_STALL_SECONDS)

    @contextmanager
    def excused(self) -> Iterator[None]:
        """The time that the hub itself takes is not the member's stall."""
        self._is_excused = True
        try:
            yield
        finally:
            self._is_excused = False

    async def run(self) -> NoReturn:
        while True:
            while not self._asked:
                self._changed.clear()
                await self._changed.wait()
            await self._places.take()
            try:
                await self._hold()
            finally:
                self._places.give_back()

    async def _hold(self) -> None:
        clock, served = asyncio.get_running_loop().time, set[str]()
        self._slack, left = SNAPSHOT_STALL_SECONDS, SNAPSHOT_TURN_SECONDS
        tick = clock() + _TICK_SECONDS
        while True:
            self._changed.clear()
            # Each kind once, or a member could keep its place by always asking again.
            for kind in [kind for kind in self._asked if kind not in served]:
                served.add(kind)
                self._sending.add(kind)
                self._grant(kind, list(self._asked.pop(kind)))
            if not self._sending:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout_at(tick):
                    await self._changed.wait()
            if clock() >= tick:
                tick = clock() + _TICK_SECONDS
                if not self._is_excused:
                    self._slack, left = max(0, self._slack - _TICK_SECONDS), left - _TICK_SECONDS
                    if self._places.waiting and min(self._slack, left) <= 0:
                        message = "its snapshot was too slow while other members waited"
                        raise Refusal(StatusCode.RESOURCE_EXHAUSTED, message)
