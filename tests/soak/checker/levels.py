"""Memory, tasks and open files are level."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from tests.harness.fleet import Daemon

# Allocators and caches keep the most that they once needed, and pools keep a few connections.
_MEMORY_GROWTH = 1.15
_SPARE = 10


class Level(NamedTuple):
    pid: int
    megabytes: int
    tasks: int
    files: int

    def __str__(self) -> str:
        return f"{self.megabytes} MB, {self.tasks} tasks, {self.files} files"


async def level_of(daemon: Daemon) -> Level:
    """The least of a few readings, which leaves out work that is passing."""
    process, readings = psutil.Process(daemon.process.pid), []
    for _ in range(3):
        tasks = int(await daemon.metric("muster_tasks"))
        readings.append((process.memory_info().rss // 10**6, tasks, process.num_fds()))
        await asyncio.sleep(0.1)
    return Level(process.pid, *map(min, zip(*readings, strict=True)))


def growth(first: Level, last: Level) -> Iterator[str]:
    if first.pid != last.pid:
        yield "it has restarted, which would hide a leak"
    if last.megabytes > first.megabytes * _MEMORY_GROWTH:
        yield f"memory grew from {first.megabytes} MB to {last.megabytes} MB"
    if last.tasks > first.tasks + _SPARE:
        yield f"tasks grew from {first.tasks} to {last.tasks}"
    if last.files > first.files + _SPARE:
        yield f"open files grew from {first.files} to {last.files}"
