"""Publishes a ClusterProfile for each joined member, wherever that CRD is installed."""

import asyncio
from datetime import UTC, datetime

import structlog
from msgspec import field
from msgspec.structs import replace

from muster_hub import names
from muster_hub.api import ConditionType, MemberCluster
from muster_kube.cache import Cache
from muster_kube.client import Client
from muster_kube.conditions import Condition, Verdict, find, is_true, set_conditions
from muster_kube.models import CustomResourceDefinition
from muster_kube.queue import WorkQueue
from muster_kube.resource import Metadata, Model, Object, Resource
from muster_kube.watch import Selection

log = structlog.get_logger()

_GROUP = "multicluster.x-k8s.io"
_DEFINITION = f"clusterprofiles.{_GROUP}"
_MANAGER_LABEL = "x-k8s.io/cluster-manager"
_MANAGER = "muster"
_HEALTHY = "ControlPlaneHealthy"
_ID_PROPERTY = "cluster.clusterset.k8s.io"
_CIDRS = 15  # So many always fit in the 1,024 characters of a property.


class _Named(Model, frozen=True, kw_only=True):
    name: str


class _Spec(Model, frozen=True, kw_only=True):
    display_name: str = ""
    cluster_manager: _Named


class _Property(Model, frozen=True, kw_only=True):
    name: str
    value: str


class _Status(Model, frozen=True, kw_only=True):
    conditions: tuple[Condition, ...] = ()
    version: dict[str, str] = field(default_factory=dict)
    properties: tuple[_Property, ...] = ()


class _Profile(Object, frozen=True, kw_only=True):
    spec: _Spec
    status: _Status = field(default_factory=_Status)


class Profiles:
    def __init__(self, client: Client, members: Cache[MemberCluster]) -> None:
        self._client = client
        self._members = members
        self._definitions = Cache(
            client, CustomResourceDefinition, Selection(fields=f"metadata.name={_DEFINITION}")
        )
        self._redefined = asyncio.Event()
        self._publisher: _Publisher | None = None
        self._definitions.on_change(lambda _: self._redefined.set())
        members.on_change(self._notice)

    def _notice(self, member: Metadata) -> None:
        if self._publisher:
            self._publisher.queue.add(member.name)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._definitions.informer.run())
            while True:
                self._redefined.clear()
                definition, running = self._definitions.get(_DEFINITION), None
                if definition and (version := definition.served_version):
                    self._publisher = _Publisher(self._client, self._members, version)
                    running = tasks.create_task(self._publisher.run(), name="profiles")
                await self._redefined.wait()
                self._publisher = None
                if running:
                    running.cancel()


class _Publisher:
    def __init__(self, client: Client, members: Cache[MemberCluster], version: str) -> None:
        class Profile(_Profile, frozen=True, kw_only=True):
            resource = Resource(f"{_GROUP}/{version}", "ClusterProfile", "clusterprofiles")

        self._client = client
        self._members = members
        self._model = Profile
        self._profiles = Cache(client, Profile, Selection(namespace=names.NAMESPACE))
        self.queue = WorkQueue("profiles", self._reconcile)
        self._profiles.on_change(lambda profile: self.queue.add(profile.name))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._profiles.informer.run())
            await self._profiles.informer.wait_synced()
            for name in self._members.informer.encoded:
                self.queue.add(name)
            await self.queue.run()

    async def _reconcile(self, name: str) -> None:
        member, current = self._members.get(name), self._profiles.get(name, names.NAMESPACE)
        if current and current.spec.cluster_manager.name != _MANAGER:
            if member:
                log.warning("another manager has the member's ClusterProfile", member=name)
            return
        if member is None or member.metadata.deletion_timestamp:
            if current:
                only = current.metadata
                await self._client.delete(current.resource, name, names.NAMESPACE, only=only)
            return
        # One that has been published stays through a suspension, and says so in its conditions.
        if current is None and not is_true(member.status.conditions, ConditionType.JOINED):
            return

        labels = member.metadata.labels | {_MANAGER_LABEL: _MANAGER}
        wanted = self._model(
            metadata=Metadata(name=name, namespace=names.NAMESPACE, labels=labels),
            spec=_Spec(display_name=name, cluster_manager=_Named(name=_MANAGER)),
        )
        # Applied, because others may add labels, and access providers to the status.
        if current is None or (current.metadata.labels, current.spec) != (labels, wanted.spec):
            await self._client.apply(_without(wanted.manifest(), "status"))
        if current is not None:  # Otherwise its creation brings this back.
            status = _status(member, current, datetime.now(UTC))
            if not _shows(current.status, status):
                bare = replace(wanted, metadata=replace(wanted.metadata, labels={}), status=status)
                await self._client.apply(_without(bare.manifest(), "spec"), subresource="status")


def _status(member: MemberCluster, profile: _Profile, now: datetime) -> _Status:
    status = member.status
    healthy, joined = (find(status.conditions, each) for each in ("Healthy", "Joined"))
    verdicts = {_HEALTHY: _control_plane(healthy)}
    if joined:
        verdicts["Joined"] = Verdict.of(joined)
    properties = {
        _ID_PROPERTY: member.metadata.name,
        f"{names.GROUP}/cluster-id": status.cluster_id,
        f"{names.GROUP}/agent-version": status.agent_version,
        f"{names.GROUP}/service-cidrs": ",".join(status.figures.service_cidrs[:_CIDRS]),
    }
    return _Status(
        conditions=set_conditions(
            profile.status.conditions, verdicts, generation=profile.metadata.generation, now=now
        ),
        version={"kubernetes": status.kubernetes_version} if status.kubernetes_version else {},
        properties=tuple(_Property(name=k, value=v) for k, v in properties.items() if v),
    )


def _control_plane(healthy: Condition | None) -> Verdict:
    """A member can be unhealthy for reasons that are not its control plane's."""
    if healthy is None or healthy.status == "Unknown":
        return Verdict(None, "OutOfContact", "The member's agent is out of contact.")
    if healthy.reason == "APIServerUnreachable":
        return Verdict.of(healthy)
    return Verdict(True, "APIServerAnswers", "The member's API server answers its agent.")


def _shows(current: _Status, wanted: _Status) -> bool:
    """Others may add conditions and properties of their own."""
    ours = {p for p in current.properties if p.name.startswith((_ID_PROPERTY, f"{names.GROUP}/"))}
    return (
        current.version == wanted.version
        and set(current.conditions) >= set(wanted.conditions)
        and ours == set(wanted.properties)
    )


def _without(manifest: dict[str, object], key: str) -> dict[str, object]:
    return {name: value for name, value in manifest.items() if name != key}
