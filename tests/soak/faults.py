"""Inflicts faults. Each is undone by the time that it returns."""

import asyncio
import contextlib
import json
import random
from collections.abc import AsyncIterator, Sequence

import psutil

from muster_cli.errors import Failure
from tests.harness.freezing import frozen
from tests.soak.schedule import Fault
from tests.soak.world import World


class Faults:
    """Each action of the schedule is a method."""

    def __init__(self, world: World, stoppable: Sequence[str]) -> None:
        self._world = world
        self._stoppable = stoppable
        self._chance = random.Random(world.options.seed)

    async def inflict(self, fault: Fault) -> None:
        async with getattr(self, fault.action)(fault.target):
            await asyncio.sleep(fault.seconds)

    @contextlib.asynccontextmanager
    async def kill(self, target: str) -> AsyncIterator[None]:
        world = self._world
        world.held_down.add(target)
        await world.process(target).kill()
        yield
        with contextlib.suppress(Failure):  # Another fault is in the way. The supervisor goes on.
            await world.revive(target)
        world.held_down.remove(target)
        if target in world.daemons:
            await world.until_up(target)

    @contextlib.asynccontextmanager
    async def freeze(self, target: str) -> AsyncIterator[None]:
        with frozen(self._world.process(target).pid):
            yield

    @contextlib.asynccontextmanager
    async def stop(self, _: str) -> AsyncIterator[None]:
        names = self._chance.sample(self._stoppable, len(self._stoppable) // 10 + 1)
        await asyncio.gather(*map(self._world.crowd.stop, names))
        yield
        await asyncio.gather(*map(self._world.crowd.start, names))

    @contextlib.asynccontextmanager
    async def cut(self, target: str) -> AsyncIterator[None]:
        link = self._world.links[target]
        link.refuse()
        link.cut()
        yield
        link.refuse(False)

    @contextlib.asynccontextmanager
    async def stall(self, target: str) -> AsyncIterator[None]:
        link = self._world.links[target]
        link.stall()
        yield
        link.resume()

    @contextlib.asynccontextmanager
    async def disconnect(self, target: str) -> AsyncIterator[None]:
        with contextlib.suppress(psutil.NoSuchProcess):
            self._world.balancer.cut_off(self._world.process(target))
        yield

    @contextlib.asynccontextmanager
    async def strand(self, target: str) -> AsyncIterator[None]:
        with contextlib.suppress(psutil.NoSuchProcess):
            self._world.balancer.strand(self._world.process(target))
        yield

    @contextlib.asynccontextmanager
    async def compact(self, _: str) -> AsyncIterator[None]:
        await self._etcdctl("put", "/soak", "")  # So that there is always something to compact.
        [status] = json.loads(await self._etcdctl("endpoint", "status", "--write-out=json"))
        await self._etcdctl("compact", str(status["Status"]["header"]["revision"]))
        yield

    def fill(self, _: str) -> contextlib.AbstractAsyncContextManager[None]:
        return self._world.disk.full([hub.process for hub in self._world.hubs])

    async def _etcdctl(self, *args: str) -> bytes:
        values = (
            flag.partition("=")[2] for flag in self._world.fleet.cluster.etcd.api_server_flags
        )
        flags = map("--{}={}".format, ("endpoints", "cacert", "cert", "key"), values)
        process = await asyncio.create_subprocess_exec(
            *(self._world.etcdctl, *flags, "--dial-timeout=30s", "--command-timeout=30s", *args),
            env={},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        out, err = await process.communicate()
        # API servers compact too, every five minutes.
        assert process.returncode == 0 or b"has been compacted" in err, err
        return out
