"""Stands in for the client, for fleets too large to start."""

import asyncio
from datetime import UTC, datetime

from muster_cli.client import Batch, Change, Delivery, Gaps, Imports, ImportStanding, Listed, Member
from muster_hub.api import ConditionType, Figures, MemberCluster, MemberStatus, Resources
from muster_kube.conditions import Verdict, set_conditions
from muster_kube.resource import Metadata
from muster_proto.kinds import PODS


def member(name, *, labels=None, gap="", **verdicts):
    """Healthy, but for the conditions that are given."""
    verdicts = dict.fromkeys(ConditionType, Verdict(True, "Fine", "All is well.")) | verdicts
    resources = Resources(
        allocatable={"cpu": "8", "memory": "32Gi", "pods": "110", "example.com/gpu": "4"},
        requested={"cpu": "2", "memory": "16Gi", "pods": "11", "example.com/gpu": "3"},
    )
    status = MemberStatus(
        conditions=set_conditions((), verdicts, generation=1, now=datetime.now(UTC)),
        figures=Figures(objects={"nodes": 1, "pods": 11}, resources=resources),
    )
    metadata = Metadata(name=name, labels=labels or {})
    return Member(MemberCluster(metadata=metadata, status=status), gap)


def pods(member, names, change=Change.ADDED):
    objects = [PODS.message(metadata={"name": name, "namespace": "shop"}) for name in names]
    return Batch(PODS, member, False, change, objects)


def exporter(member, ready, endpoints, **more):
    return {"member": member, "ready": ready, "endpoints": endpoints, **more}


def service(name, *exporters, importers=(), **fields):
    ports = [{"name": "http", "port": 80, "protocol": "TCP"}]
    return ImportStanding(
        service={"namespace": "shop", "name": name, "ports": ports, **fields},
        created=1_700_000_000,
        exporters=exporters,
        importers=importers,
    )


def imports(*services, unheard=()):
    return Imports({f"shop/{each.service.name}": each for each in services}, frozenset(unheard))


class StandIn:
    """A search finds `pods_each` pods in each member, and then what is put in `changes`."""

    context = "stand-in"

    def __init__(self, members, *, pods_each=0):
        self.members = {each.name: each for each in members}
        self.pods_each = pods_each
        self.changes = asyncio.Queue()
        self.imports = imports()
        self.delivered = {}
        self.asked_for_objects = set()
        self._changed = asyncio.Event()

    def put(self, member):
        self.members[member.name] = member
        self._changed.set()

    def remove(self, name):
        del self.members[name]
        self._changed.set()

    def export(self, *services, unheard=()):
        self.imports = imports(*services, unheard=unheard)
        self._changed.set()

    def deliver(self, member, state):
        """Sets how the one bundle, `base`, stands on a member."""
        self.delivered[member] = Delivery(bundle="base", member=member, state=state)

    async def deliveries(self, bundle="", *, member="", objects=False):
        if objects:
            self.asked_for_objects.add(member)
        return [each for name, each in self.delivered.items() if member in ("", name)]

    async def revisions(self, bundle, *, content):
        return []

    async def watch_members(self):
        while True:
            self._changed.clear()
            yield dict(self.members)
            await self._changed.wait()

    async def watch_service_imports(self, where=None):
        while True:
            self._changed.clear()
            yield self.imports
            await self._changed.wait()

    async def stream(self, kind, where, *, watch):
        yield Gaps({name: each.gap for name, each in self.members.items() if each.gap})
        for name in self.members:
            yield pods(name, (f"web-{number}" for number in range(self.pods_each)))
        yield Listed(PODS)
        while watch:
            yield await self.changes.get()
