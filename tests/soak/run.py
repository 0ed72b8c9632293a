"""Rounds of faults. After each comes a quiet point, at which every invariant must hold."""

import asyncio
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from tests.soak.checker import audit, trespass
from tests.soak.checker.convergence import Convergence
from tests.soak.checker.gate import Gate
from tests.soak.checker.levels import Level, growth, level_of
from tests.soak.faults import Faults
from tests.soak.schedule import MEASURED, Fault, faults_of
from tests.soak.workload import Workload
from tests.soak.world import World

_AT_ONCE = 4
_SHOWN = 20
_TELL_SECONDS = 10


class Broken(AssertionError):
    def __init__(self, problems: list[str]) -> None:
        rest = [f"and {len(problems) - _SHOWN} more"] * (len(problems) > _SHOWN)
        super().__init__("\n".join(problems[:_SHOWN] + rest))


def say(text: str) -> None:
    """In UTC, as the logs are."""
    print(f"{datetime.now(UTC):%T.%f}"[:-3], text, file=sys.stderr, flush=True)


class Soak:
    def __init__(self, world: World) -> None:
        self.world = world
        self.workload = Workload(world)
        self.declared = self.workload.declared
        self.convergence = Convergence(world, self.workload)
        self.gate = Gate(self.declared)
        self.faults = Faults(world, self.workload.founders)
        self.inflicted: Counter[str] = Counter()
        self.judged: Counter[str] = Counter()
        """Muster's writes, by verb."""
        self.levels: dict[int, dict[str, Level]] = {}
        self.recoveries: list[float] = []
        self._audits = {c.name: audit.Log(world.audit_log(c.name)) for c in world.clusters.values()}
        for member in world.members:  # They have joined before any fault.
            self.declared.listed[member.name] = datetime.min.replace(tzinfo=UTC)

    async def run(self) -> None:
        """Raises `Broken` at the first quiet point at which something is wrong."""
        options = self.world.options
        await self.workload.begin()
        await self.check()
        began = time.monotonic()
        for number in range(1, options.rounds + 1):
            async with asyncio.timeout(None) as limit, self.workload.going_on(number):
                await self._inflict(number, until=began + options.seconds * number / options.rounds)
                calm = time.monotonic()
                limit.reschedule(asyncio.get_running_loop().time() + options.patience)
            await self.check()
            self.recoveries.append(time.monotonic() - calm)
            say(f"round {number} holds after {self.recoveries[-1]:.1f} s")
            if number in options.compared:
                levels = self.levels[number] = await self._measure()
                say("; ".join(f"{name}: {level}" for name, level in levels.items()))
        first, last = (self.levels[number] for number in options.compared)
        grown = {name: growth(first[name], last[name], rest=options.rest) for name in MEASURED}
        if leaks := [f"{name}: {each}" for name in MEASURED for each in grown[name]]:
            raise Broken(leaks)

    async def check(self) -> None:
        until = time.monotonic() + self.world.options.patience
        telling = time.monotonic() + _TELL_SECONDS
        while (differences := await self.convergence.differences()) and time.monotonic() < until:
            if time.monotonic() > telling:
                telling += _TELL_SECONDS
                say(f"waiting, with {len(differences)} differences: {differences[0]}")
            await asyncio.sleep(0.3)
        if problems := [*self.misdeeds(), *self._crashes(), *differences]:
            raise Broken(problems)

    async def _measure(self) -> dict[str, Level]:
        world = self.world
        async with world.on_one_replica(sessions=len(self.declared.members)):
            await asyncio.sleep(world.options.rest)
            levels = await asyncio.gather(*(level_of(world.daemons[name]) for name in MEASURED))
        return dict(zip(MEASURED, levels, strict=True))

    def misdeeds(self) -> Iterator[str]:
        """Since it was last asked."""
        for cluster, log in self._audits.items():
            judge = trespass.on_hub if cluster == "hub" else trespass.on_member
            for write in log.news():
                if cluster == "hub":
                    yield from self.gate.judge(write)
                if write.is_musters and write.succeeded:
                    self.judged[write.verb] += 1
                    yield from (f"{cluster}: {each}" for each in judge(write, self.declared))

    def _crashes(self) -> Iterator[str]:
        for name, words in self.world.exits:
            if '"event":"cannot go on"' not in words:  # Such as a hub that has lost its Lease.
                yield f"{name} ended by itself: {words}"
        for name, daemon in self.world.daemons.items():
            for line in daemon.log.splitlines():
                if '"exception":' in line:
                    yield f"{name} logged an exception: {line}"

    async def _inflict(self, number: int, *, until: float) -> None:
        room, lanes = asyncio.Semaphore(_AT_ONCE), defaultdict(asyncio.Lock)

        async def inflict(fault: Fault) -> None:
            async with lanes[fault.lane]:
                self.inflicted[fault.action] += 1
                say(f"fault {self.inflicted.total()}: {fault}")
                try:
                    async with asyncio.timeout(fault.seconds + self.world.options.patience):
                        await self.faults.inflict(fault)
                except TimeoutError:
                    raise Broken([f"this could not be undone: {fault}"]) from None
                if fault.lane == "lease":
                    await asyncio.sleep(0.6)  # For a renewal to get through.
            room.release()

        async with asyncio.TaskGroup() as tasks:
            for fault in faults_of(self.world.options, number):
                await room.acquire()
                if time.monotonic() > until:
                    break
                tasks.create_task(inflict(fault))
                await asyncio.sleep(fault.gap)
