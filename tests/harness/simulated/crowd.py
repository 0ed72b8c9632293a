"""All the simulated members of one process. Times are `time.monotonic`, which processes share."""

import asyncio
import random
import time
import uuid
from typing import NamedTuple

from muster_proto.kinds import PODS
from muster_proto.objects_pb2 import Pod
from tests.harness.simulated import clusters
from tests.harness.simulated.member import Member

_BLUEPRINTS = 8
_REPLACED_SHARE = 0.1
_TICK_SECONDS = 0.002


class Change(NamedTuple):
    """Of one pod. `restarts` only ever grows, and is `None` when the pod is deleted."""

    member: str
    key: str
    restarts: int | None
    due: float


class Crowd:
    def __init__(self, shape, names, seed, tasks):
        self._tasks = tasks
        self._chance = random.Random(seed)
        count = min(_BLUEPRINTS, len(names))
        blueprints = [clusters.Blueprint.of(shape, f"{seed} {n}") for n in range(count)]
        self._members = {
            name: Member(name, clusters.tag_of(number), blueprints[number % count])
            for number, name in enumerate(names)
        }
        self._running = {}
        self._planned = []

    async def start(self, name, invitation=None):
        """A member that has run before needs no invitation."""
        self._running[name] = self._tasks.create_task(self._members[name].run(invitation))

    async def stop(self, name):
        """Ends its agent. Its cluster stays, and goes on changing."""
        running = self._running.pop(name)
        running.cancel()
        await asyncio.wait([running])

    async def withhold(self, name, kind):
        """Its first list of that kind does not end until this is called with `None`."""
        watchers = self._members[name].watchers
        watchers.unlisted = kind
        watchers.announce()

    async def connected(self):
        return sum(self._members[name].agent.is_connected for name in self._running)

    async def setbacks(self):
        """Failed attempts and lost sessions, of all members together."""
        return sum(member.agent.setbacks for member in self._members.values())

    async def holds(self, name, kind):
        """The encoded objects, by key."""
        return self._members[name].watchers.objects(kind)

    async def parcels(self, name):
        """The last parcel under each name."""
        return self._members[name].deliveries.parcels

    async def arrivals(self, parcel, *, since=0):
        """When it last reached each member, for those that it has reached since then."""
        times = {name: m.deliveries.arrivals.get(parcel, 0) for name, m in self._members.items()}
        return {name: moment for name, moment in times.items() if moment > since}

    async def enable_services(self):
        """Each agent opens a new session, as a real one does."""
        for member in self._members.values():
            member.enable_services()

    async def add_namespace(self, names, namespace):
        for member in map(self._members.get, names):
            added = clusters.namespace(namespace, self._chance, member.tag)
            member.watchers.set(*clusters.entry(added))

    async def export(self, name, namespace, service, *, endpoints):
        member = self._members[name]
        for message in clusters.exported(namespace, service, endpoints=endpoints, tag=member.tag):
            kind, key, data = clusters.entry(message)
            if member.watchers.objects(kind).get(key) != data:
                member.watchers.set(kind, key, data)

    async def plan(self, *, rate, seconds):
        """Builds the changes for the next `churn`, which the members take in turn.

        Most are a container restarting. The rest are a pod being deleted, and its successor.
        """
        names, count = list(self._members), round(rate * seconds)
        self._chance.shuffle(names)
        self._planned = planned = [None] * count
        for first, name in enumerate(names):
            changes = _changes(self._members[name].watchers.objects(PODS.id), self._chance)
            for index in range(first, count, len(names)):
                key, restarts, data = next(changes)
                planned[index] = Change(name, key, restarts, index / rate), data
            await asyncio.sleep(0)  # Heartbeats go on.

    async def churn(self, *, telling_of=()):
        """Makes the planned changes. Returns those of some members, and the most that it lagged."""
        planned, self._planned = self._planned, []
        began, lag = time.monotonic(), 0.0
        for change, data in planned:
            while (late := time.monotonic() - began - change.due) < 0:
                await asyncio.sleep(max(-late, _TICK_SECONDS))
            lag = max(lag, late)
            self._members[change.member].watchers.set(PODS.id, change.key, data)
        told = set(telling_of)
        return [c._replace(due=began + c.due) for c, _ in planned if c.member in told], lag


def _changes(pods, chance):
    """A new pod is left alone until the next plan, or it might be gone before it is reported."""
    keys, newer = list(pods), {}
    while True:
        index = chance.randrange(len(keys))
        key = keys[index]
        pod = Pod.FromString(newer.get(key) or pods[key])
        container = pod.status.container_statuses[0]
        if chance.random() < _REPLACED_SHARE and len(keys) > len(pods) // 2 + 1:
            keys[index] = keys[-1]
            keys.pop()
            meta, container.restart_count = pod.metadata, 0
            meta.uid = str(uuid.UUID(int=chance.getrandbits(128), version=4))
            meta.name = f"{meta.name.rpartition('-')[0]}-{meta.uid[-10:]}"
            _, successor, data = clusters.entry(pod)
            yield successor, 0, data
            yield key, None, None
        else:
            container.restart_count += 1
            container.state.running.started_at.seconds += 60
            newer[key] = data = pod.SerializeToString(deterministic=True)
            yield key, container.restart_count, data
