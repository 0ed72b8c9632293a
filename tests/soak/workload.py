"""What admins and their clusters do while the faults go on.

A name that has been dropped is never used again, so an old order cannot excuse a new deletion.
"""

import asyncio
import contextlib
import itertools
import json
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import UTC, datetime
from functools import partial

from muster_cli.local import samples
from muster_hub import names
from muster_hub.api import MemberCluster
from muster_hub.bundles.api import Bundle
from muster_kube.client import Client
from muster_kube.errors import ApiError, KubeError
from muster_kube.models import ConfigMap, Secret
from muster_kube.resource import Manifest, Resource
from muster_proto.invitation import SECRET_KEY
from tests.harness import services
from tests.harness.bundles import bundle, config_map
from tests.harness.fleet import MERGE
from tests.soak.declared import Declared, Place
from tests.soak.world import NAMESPACE, World

SHARED, LONE, DISTANT = "shared", "lone", "distant"
_STAGES = [
    {"name": "canary", "memberSelector": {"matchLabels": {"ring": "canary"}}, "soak": "1s"},
    {"name": "others", "memberSelector": {}, "maxUnavailable": "50%"},
]
_PODS = 30
_EDITS_IN_A_ROW = 8
_PEACE_SECONDS = 100
_SIMULATED_IMPORTERS = 10


class Workload:
    def __init__(self, world: World) -> None:
        self.declared = Declared(members=[member.name for member in world.members])
        self._world = world
        self._hub = world.fleet.client
        self._clients = {member.name: member.client for member in world.members}
        self._chance = random.Random(world.options.seed)
        self._numbers = itertools.count()
        names = world.crowd.names
        late = max(2, len(names) // 5)
        self.founders, self._late = names[:-late], names[-late:]
        self.importers = self.founders[:_SIMULATED_IMPORTERS]
        self._passing = ""
        self._meddled: dict[str, list[float]] = {name: [] for name in self._clients}

    async def begin(self) -> None:
        world, (first, *_) = self._world, self._clients
        await world.crowd.enable_services()
        await world.crowd.add_namespace(self.importers, NAMESPACE)
        await asyncio.gather(*map(self._admit, self.founders), *map(self._furnish, self._clients))
        await self._patch(MemberCluster.resource, first, metadata={"labels": {"ring": "canary"}})
        await self._export(first, LONE)
        self.declared.exports[DISTANT] = set(self.importers[:2])
        for name in self.importers[:2]:
            await world.crowd.export(name, NAMESPACE, DISTANT, endpoints=1)
        for name in ("staged", "unpruned"):
            await self._put(name, {f"{name}-standing": "first"})
        await self._put("squatted", {"taken": "first"})
        del self.declared.bundles[
            "squatted"
        ]  # It cannot become ready, and the last round prunes it.
        self.declared.delivered.remove("taken")

    @contextlib.asynccontextmanager
    async def going_on(self, number: int) -> AsyncIterator[None]:
        """On leaving, each activity ends the step that it is in."""
        ending, options = asyncio.Event(), self._world.options

        async def repeat(step: Callable[[], Awaitable[None]], seconds: float) -> None:
            while not ending.is_set():
                await step()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(ending.wait(), self._chance.uniform(0, 2 * seconds))

        # Joins in a steady round would pass for a leak.
        newcomers = {1: self._late[::2], options.rounds: self._late[1::2]}.get(number, [])
        async with asyncio.TaskGroup() as tasks:
            for name in newcomers:
                tasks.create_task(self._admit_slowly(name, ending))
            for name in self._clients:
                tasks.create_task(repeat(partial(self._churn, name), 0.4))
                tasks.create_task(repeat(partial(self._move_endpoints, name), 2))
                tasks.create_task(repeat(partial(self._meddle, name), 6))
            for step, seconds in (
                (self._churn_simulated, 0),
                (self._roll_out, 6),
                (self._release, 20),
                (self._replace_bundle, 12),
                (self._replace_service, 6),
                (self._suspend, 4),
            ):
                tasks.create_task(repeat(step, seconds))
            if number == options.rounds:
                tasks.create_task(self._delete("squatted"))
            yield
            ending.set()

    async def _furnish(self, member: str) -> None:
        client = self._clients[member]
        await samples.create(client, samples.node("node-1"))
        await self._export(member, SHARED)
        # One has a name that a bundle wants. The other is a copy of a delivered object.
        copy = config_map("lookalike", NAMESPACE)
        copy["metadata"]["labels"] = {names.BUNDLE_LABEL: "staged"}
        for manifest in (config_map("taken", NAMESPACE, owner="someone else"), copy):
            meta = json.loads(await client.apply(manifest, manager="stranger"))["metadata"]
            place = Place(member, "configmaps", meta["name"])
            self.declared.foreign[place] = meta["resourceVersion"]

    async def _admit(self, name: str, *, withholding: bool = False) -> None:
        if withholding:
            await self._world.crowd.withhold(name, self._chance.choice(("pods", "daemonsets")))
        else:
            self.declared.listed[name] = datetime.now(UTC)
        ring = "canary" if name.endswith("0") else "others"
        manifest = services.manifest(MemberCluster.resource, name, "", labels={"ring": ring})
        await _apply(self._hub, manifest | {"spec": {"invitation": {"secretName": name}}})
        while not (found := await _insist(self._hub.get, Secret, name, names.NAMESPACE)):
            await asyncio.sleep(0.5)
        await self._world.crowd.start(name, found.data[SECRET_KEY])
        self.declared.members.append(name)

    async def _admit_slowly(self, name: str, ending: asyncio.Event) -> None:
        """It has access and all kinds but one for a while, which is when the gate must hold."""
        options = self._world.options
        span = options.faults / options.rounds / 2
        await asyncio.sleep(self._chance.uniform(0, span))
        await self._admit(name, withholding=True)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(ending.wait(), span)
        self.declared.listed[name] = datetime.now(UTC)
        await self._world.crowd.withhold(name, None)

    async def _suspend(self) -> None:
        """Never the first agent: the slices of services that it alone exports must stay."""
        _, *agents = self._clients
        name = self._chance.choice(agents + self.founders[::10])
        self.declared.order("suspension", name)
        await self._patch(MemberCluster.resource, name, spec={"suspended": True})
        await asyncio.sleep(self._chance.uniform(0, 2))
        await self._patch(MemberCluster.resource, name, spec={"suspended": False})

    async def _churn(self, member: str) -> None:
        client, name = self._clients[member], f"pod-{self._chance.randrange(_PODS)}"
        if self._chance.random() < 0.3:
            await _insist(client.delete, services.PODS, name, NAMESPACE)
        else:
            state = self._chance.choice(("Running", "CrashLoopBackOff"))
            await _insist(samples.create, client, samples.pod(name, NAMESPACE, state=state))

    async def _churn_simulated(self) -> None:
        crowd = self._world.crowd
        await crowd.plan(rate=len(crowd.names) / 2, seconds=1)
        await crowd.churn()
        exporter, endpoints = self._chance.choice(self.importers[:2]), self._chance.randint(1, 3)
        await crowd.export(exporter, NAMESPACE, DISTANT, endpoints=endpoints)

    async def _meddle(self, member: str) -> None:
        """Drift, which the agent has to repair. It backs off for minutes from an endless rival."""
        edits, now = self._meddled[member], time.monotonic()
        if len(edits) == _EDITS_IN_A_ROW:
            if now - edits[-1] < _PEACE_SECONDS:
                return
            edits.clear()
        edits.append(now)
        client, name = self._clients[member], "staged-standing"
        if self._chance.random() < 0.5:
            await _insist(client.delete, ConfigMap.resource, name, NAMESPACE)
        elif found := await _insist(client.get, ConfigMap, name, NAMESPACE):
            await _insist(client.patch, found, {"data": {"version": "by hand"}})

    async def _roll_out(self) -> None:
        """Every ConfigMap changes, the oldest but one is pruned, and a new one comes."""
        standing, *others = self.declared.bundles["staged"]
        for name in others[:-2]:
            self.declared.order("configmap", name)
        version = str(next(self._numbers))
        items = standing, *others[-2:], f"staged-{version}"
        await self._put("staged", dict.fromkeys(items, version))

    async def _release(self) -> None:
        standing, *others = self.declared.bundles["unpruned"]
        self.declared.released.update(others)
        version = str(next(self._numbers))
        await self._put("unpruned", dict.fromkeys((standing, f"unpruned-{version}"), version))

    async def _replace_bundle(self) -> None:
        for old in [name for name in self.declared.bundles if name.startswith("passing")]:
            self.declared.order("configmap", old)
            del self.declared.bundles[old]
            await self._delete(old)
        name = f"passing-{next(self._numbers)}"
        await self._put(name, {name: "only"})

    async def _put(self, name: str, versions: dict[str, str]) -> None:
        self.declared.bundles[name] = versions
        self.declared.delivered.update(versions)
        manifests = (
            config_map(item, NAMESPACE, version=version, member="${member.name}")
            for item, version in versions.items()
        )
        stages = _STAGES if name == "staged" else []
        manifest = bundle(name, *manifests, stages=stages, prune=name != "unpruned")
        # As the CLI does. A Bundle that goes before the hub has added this orders nothing.
        manifest["metadata"]["finalizers"] = [names.BUNDLE_FINALIZER]
        await _apply(self._hub, manifest)

    async def _delete(self, name: str) -> None:
        self.declared.order("bundle", name)
        annotations = {names.PRUNE_ANNOTATION: "true"}
        await self._patch(Bundle.resource, name, metadata={"annotations": annotations})
        await _insist(self._hub.delete, Bundle.resource, name)

    async def _replace_service(self) -> None:
        if old := self._passing:
            self.declared.order("service", old)
            client = self._clients[self.declared.exports[old].pop()]
            for resource in (services.EXPORTS, services.SERVICES, services.SLICES):
                await _insist(client.delete, resource, old, NAMESPACE)
        self._passing = f"passing-{next(self._numbers)}"
        await self._export(next(iter(self._clients)), self._passing)

    async def _export(self, member: str, service: str) -> None:
        self.declared.exports.setdefault(service, set()).add(member)
        client, spec = self._clients[member], {"ports": [services.HTTP]}
        await _apply(client, services.manifest(services.SERVICES, service, NAMESPACE, spec=spec))
        await self._set_endpoints(member, service)
        await _apply(client, services.manifest(services.EXPORTS, service, NAMESPACE))

    async def _move_endpoints(self, member: str) -> None:
        for service in (SHARED, LONE):
            if member in self.declared.exports[service]:
                await self._set_endpoints(member, service)

    async def _set_endpoints(self, member: str, service: str) -> None:
        block = 200 + list(self._clients).index(member)
        hosts = self._chance.sample(range(1, 250), self._chance.randint(1, 4))
        addresses = [f"10.{block}.0.{host}" for host in hosts]
        manifest = services.endpoint_slice(service, NAMESPACE, service, addresses)
        await _apply(self._clients[member], manifest)

    async def _patch(self, resource: Resource, name: str, **changes: object) -> None:
        path = resource.path(name=name)
        await _insist(partial(self._hub.request, body=changes, content_type=MERGE), "PATCH", path)


async def _apply(client: Client, manifest: Manifest) -> None:
    await _insist(partial(client.apply, manager="admin"), manifest)


async def _insist(request: Callable[..., Awaitable], *args: object):
    """Repeats it through any outage. An API server that is starting gives all kinds of answers."""
    for _ in range(400):
        try:
            return await request(*args)
        except KubeError as error:
            if isinstance(error, ApiError) and error.code == 404 and "not found" in str(error):
                return None  # The object has gone meanwhile.
            last = error
            await asyncio.sleep(0.3)
    raise last
