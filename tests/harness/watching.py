"""Informers that record what they say, and the edits that make them say it."""

import asyncio
import contextlib
import json
import secrets

from muster_cli.local import samples
from muster_kube.resource import Resource
from muster_kube.watch import Informer, InitialListComplete, Selection, Timing, protobuf_source
from muster_proto.kinds import KINDS, PODS, split_key
from tests.harness.fleet import MERGE
from tests.harness.waiting import eventually


def brief(event):
    """Such as "Added web", with "..." if more of the same dump follows."""
    name = "" if isinstance(event, InitialListComplete) else split_key(event.key)[1]
    return f"{type(event).__name__} {name}".strip() + "..." * event.continues


class Recorded:
    def __init__(self, client, source, selection, timing):
        self.informer = Informer(client, source, selection, timing=timing, on_state=self._note)
        self.phases = []
        self._events = []
        self.informer.subscribe(self._events.append)

    def _note(self):
        self.phases.append(self.informer.state.phase.value)

    @property
    def names(self):
        return {each.metadata.name for each in self.informer}

    async def take(self, count):
        """Waits for `count` new events, and returns all that are new, in brief."""
        await eventually(lambda: len(self._events) >= count)
        taken, self._events[:] = list(self._events), []
        return list(map(brief, taken))

    async def until(self, phase):
        await eventually(lambda: self.informer.state.phase.value == phase)
        return self.informer.state


@contextlib.asynccontextmanager
async def running(job):
    task = asyncio.create_task(job)
    try:
        yield
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


@contextlib.asynccontextmanager
async def recorded(client, kind=PODS, *, source=None, timing=None, **selection):
    source = source or protobuf_source(kind)
    record = Recorded(client, source, Selection(**selection), timing or Timing())
    async with running(record.informer.run()):
        yield record


class Pods:
    """Edits the pods of one namespace."""

    def __init__(self, client, namespace):
        self.client = client
        self.namespace = namespace
        self._path = Resource("v1", "Pod", "pods").path(namespace)

    @classmethod
    async def fresh(cls, client, namespace=None):
        namespace = namespace or f"test-{secrets.token_hex(4)}"
        await samples.create(client, samples.namespace(namespace))
        return cls(client, namespace)

    async def create(self, *names, labels=None, **container):
        """Each with one write, and no optional field that is not asked for."""
        spec = {"containers": [{"name": "app", "image": "app"} | container]}
        for name in names:
            pod = {"metadata": {"name": name, "labels": labels}, "spec": spec}
            await self.client.request("POST", self._path, body=pod)

    async def patch(self, name, **metadata):
        body = {"metadata": metadata}
        await self.client.request("PATCH", f"{self._path}/{name}", body=body, content_type=MERGE)

    async def delete(self, *names):
        for name in names:
            await self.client.request("DELETE", f"{self._path}/{name}")

    async def listed(self):
        return json.loads(await self.client.request("GET", self._path))

    async def until_reported_by(self, member):
        """Waits until the hub shows the same names, UIDs and labels, and vouches for them."""

        def essence(items):
            metas = (item["metadata"] for item in items)
            return {meta["name"]: (meta["uid"], meta.get("labels")) for meta in metas}

        async def agree():
            shown = (await member.inventory("pods", "-n", self.namespace)).values()
            assert essence(shown) == essence((await self.listed())["items"])
            return not any(item["stale"] for item in shown)

        await eventually(agree, timeout=60)


async def until_kinds(member, **wanted):
    """Waits for these per-kind states, and returns the member's status."""

    async def shown():
        status = (await member.read()).status
        states = {kind.name: kind.state for kind in status.kinds}
        assert {name: states.get(name) for name in wanted} == wanted, status.kinds
        return status

    return await eventually(shown, timeout=60)


async def received(hub, what):
    """The "bytes" or "objects" that this run of the hub has read from data streams."""
    return await hub.metric(f"muster_hub_received_{what}_total")


async def until_every_kind(member, **exceptions):
    """Waits for each built-in kind that the cluster serves to be current. Returns those."""
    absent = {"servicecidrs": "NotServed"} if await member.is_oldest() else {}
    await until_kinds(member, **dict.fromkeys(KINDS, "Current") | absent | exceptions)
    return KINDS.keys() - absent
