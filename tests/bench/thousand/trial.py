"""One hub with its simulated members, and the ways in which every phase looks at them."""

import asyncio
import contextlib
import os
import time
from collections import Counter
from dataclasses import dataclass, replace
from unittest import mock

import grpc
from prometheus_client.parser import text_string_to_metric_families

from muster_cli import client as queries
from muster_cli.client.passes import Passes
from muster_proto.kinds import KINDS, key_of
from muster_proto.query_pb2 import Query
from muster_proto.query_pb2_grpc import InventoryStub
from tests.bench import meter
from tests.bench.thousand.store import Store
from tests.harness.fleet import Fleet
from tests.harness.simulated import simulated

PATIENCE_SECONDS = 900
_WRITES = ("POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION")
_COMPARED = 3
_ASK_SECONDS = 0.05
_REST_SECONDS = 0.1


@dataclass(frozen=True)
class Figure(meter.Figure):
    generator: float | None = None
    """The CPU seconds that the simulated members took meanwhile, from the same two cores."""
    grows: bool = True
    """Whether it is a cost, to be compared between fleets."""

    def of(self, fleet):
        aside = "" if self.generator is None else f" (generator CPU {self.generator:.2f} s)"
        return replace(self, work=f"{fleet}: {self.work}{aside}")


def count(work, unit, number, target=0):
    return Figure(work, unit, number, target=target, grows=False)


def cpu(pid):
    """Linux's CPU clock of a process. An idle one uses too few of the ticks that /proc counts."""
    return time.clock_gettime(~pid << 3 | 2)


@dataclass
class Cost:
    began: float
    seconds: float = 0
    hub: float = 0
    generator: float = 0

    def time(self, work, *beside):
        return Figure(work, "s", self.seconds, *beside, generator=self.generator)

    def hub_cpu(self, work, *beside):
        return Figure(f"{work}, hub CPU", "s", self.hub, *beside, generator=self.generator)


class _Disposable(Fleet):
    async def _wipe(self):
        """Its cluster is not used again."""


@contextlib.asynccontextmanager
async def installed(stage, name):
    """A cluster of its own, since a thousand namespaces would take minutes to delete."""
    name = f"{name}-{len(stage.planes.clusters)}"
    [cluster] = await stage.planes.start(name, controllers=False)
    (stage.directory / name).mkdir()
    try:
        async with _Disposable(stage.directory / name, cluster, ()) as fleet:
            await fleet.install()
            yield fleet
    finally:
        await cluster.stop()


@contextlib.asynccontextmanager
async def trial_of(stage, options, count, shape):
    meter.say(f"building {count:,} members of {shape.objects:,} objects")
    names = [f"edge-{number:05}" for number in range(count)]
    async with simulated(shape, names) as members, installed(stage, "fleet") as fleet:
        meter.say(f"generator pid {members.pid}, logs in {fleet.directory / 'logs'}")
        with mock.patch.dict(os.environ, fleet.environment):  # For the query certificate's cache.
            trial = Trial(stage, options, fleet, members, shape)
        await asyncio.to_thread(trial.store.empty)
        await trial.start_hub()
        await trial.queries.members()
        yield trial


class Trial:
    def __init__(self, stage, options, fleet, members, shape):
        self.stage = stage
        self.options = options
        self.fleet = fleet
        self.members = members
        self.names = members.names
        self.objects = shape.objects * len(self.names)
        self.store = Store(fleet.hub.data_dir, options.database_url)
        self.queries = queries.Fleet(fleet.cluster.target.kubeconfig, fleet.cluster.name)
        self._passes = Passes(fleet.cluster.target)
        self.join = self.join_writes = self.ingest = None
        self.synced_at = 0.0

    @property
    def hub(self):
        return self.fleet.hub.process.pid

    async def start_hub(self):
        hub, url = self.fleet.hub, self.options.database_url
        await hub.start({"--database-url": url} if url else None)
        meter.say(f"hub pid {self.hub}")

    @contextlib.contextmanager
    def measuring(self):
        cost, hub, generator = Cost(time.monotonic()), cpu(self.hub), cpu(self.members.pid)
        yield cost
        cost.seconds = time.monotonic() - cost.began
        cost.hub, cost.generator = cpu(self.hub) - hub, cpu(self.members.pid) - generator

    async def until(self, check, what):
        """Asks less often as time passes, so that asking stays a small part of what is measured."""
        began = time.monotonic()
        while not await check():
            waited = time.monotonic() - began
            assert self.fleet.hub.process.running, self.fleet.hub.process.last_log_line()
            assert waited < PATIENCE_SECONDS, f"gave up waiting for {what}"
            await asyncio.sleep(0.01 + waited / 50)

    async def until_current(self):
        """By lists that match nothing. A watch would have the hub look at each object again."""

        async def has_gaps(kind):
            query = Query(kind=kind, name="no-such-object")
            try:
                answers = [answer async for answer in hub.Find(query, timeout=PATIENCE_SECONDS)]
            except grpc.aio.AioRpcError as error:
                meter.say(f"a query failed: {error.details()}")
                return True
            [coverage] = [answer.coverage for answer in answers if answer.HasField("coverage")]
            return bool(coverage.gaps)

        async def is_current():
            await asyncio.sleep(_ASK_SECONDS)
            if await self.members.connected() < len(self.names) or await has_gaps("pods"):
                return False
            return not any(await asyncio.gather(*map(has_gaps, KINDS)))

        async with self._passes.cached().channel(self.fleet.hub.address) as channel:
            hub = InventoryStub(channel)
            await self.until(is_current, "every member to be current")
        self.synced_at = time.monotonic()

    async def until_hub_rests(self):
        async def rests():
            before = cpu(self.hub)
            await asyncio.sleep(_REST_SECONDS)
            return cpu(self.hub) - before < _REST_SECONDS / 4

        await self.until(rests, "the hub to finish its work")

    def sample(self, count):
        return self.names[:: max(1, len(self.names) // count)][:count]

    async def compare(self, names=None, kinds=KINDS):
        """What queries answer for some members must be what those hold."""
        for name in names or self.sample(_COMPARED):
            for kind in kinds:
                held = await self.members.holds(name, kind)
                parse, shown = KINDS[kind].message.FromString, 0
                async for item in self.queries.list(kind, queries.Where(members=[name])):
                    key = key_of(item.object.metadata.namespace, item.object.metadata.name)
                    assert key in held and parse(held[key]) == item.object, (name, kind, key)
                    shown += 1
                assert shown == len(held), (name, kind, shown, len(held))

    async def writes(self):
        """The API server's own count, by verb, group, version, resource and subresource."""
        text = (await self.fleet.client.request("GET", "/metrics")).decode()
        lines = (line for line in text.splitlines() if line.startswith("apiserver_request_total"))
        counts = Counter()
        for family in text_string_to_metric_families("\n".join(lines)):
            for _, labels, value, *_ in family.samples:
                stored = labels["code"].startswith("2") and "reviews" not in labels["resource"]
                if labels["verb"] in _WRITES and stored:
                    parts = "verb", "group", "version", "resource", "subresource"
                    counts[tuple(labels[part] for part in parts)] += int(value)
        assert counts, "the API server has no count of its requests"
        return counts

    def flips(self, since):
        """Each condition that has flipped, from that place in `fleet.seen` on."""
        last = {}
        for index, member in enumerate(self.fleet.seen):
            for condition in member.status.conditions:
                key = member.metadata.name, condition.type
                if index >= since and last.get(key) != condition.status:
                    yield condition
                last[key] = condition.status


def without_leases(writes):
    """The API server renews one of its own, too."""
    return Counter({key: number for key, number in writes.items() if key[3] != "leases"})


def listed(writes):
    return ", ".join(
        f"{number:,} {verb} {resource}/{subresource}".removesuffix("/")
        for (verb, _, _, resource, subresource), number in writes.most_common()
    )
