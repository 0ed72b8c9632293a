"""Once faults stop, the inventory equals the members' state and all is delivered as declared."""

import json
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any
from unittest import mock

from muster_cli import client as queries
from muster_hub.api import MemberCluster
from muster_hub.bundles.api import Bundle
from muster_kube.client import Client
from muster_kube.conditions import find
from muster_kube.errors import KubeError, ignoring
from muster_kube.models import ConfigMap
from muster_kube.resource import Resource
from muster_kube.wire import PROTOBUF
from muster_proto import envelope_pb2
from muster_proto.kinds import DECLARED, SERVICE_EXPORTS, Kind, Reported, key_of
from tests.harness import services
from tests.soak.workload import DISTANT, Workload
from tests.soak.world import NAMESPACE, World


class Convergence:
    def __init__(self, world: World, workload: Workload) -> None:
        self._world = world
        self._declared = workload.declared
        self._importers = workload.importers
        self._clients = {member.name: member.client for member in world.members}
        target = world.fleet.cluster.target
        with mock.patch.dict(os.environ, world.fleet.environment):  # For the certificate's cache.
            self._hubs = [
                queries.Fleet(target.kubeconfig, target.context, hub_address=hub.address)
                for hub in world.hubs
            ]

    async def differences(self) -> list[str]:
        """Of the first check that finds any. The cheap ones come first, as this is polled."""
        try:
            for check in (self.statuses, self.bundles, self.imports, self.inventory):
                if found := [each async for each in check()]:
                    return found
        except (KubeError, queries.Failure) as error:
            return [str(error)]
        return []

    async def statuses(self) -> AsyncIterator[str]:
        hub, declared = self._world.fleet.client, self._declared
        members = {each.metadata.name: each for each in await hub.list(MemberCluster)}
        bundles = {each.metadata.name: each for each in await hub.list(Bundle)}
        wanted = [(members[n], t) for n in declared.members for t in ("Joined", "Healthy")]
        for found, type_ in wanted + [(bundles[name], "Ready") for name in declared.bundles]:
            condition, meta = find(found.status.conditions, type_), found.metadata
            is_current = condition and condition.observed_generation == meta.generation
            if not (is_current and condition.is_true):
                yield f"{meta.name} is not {type_}: {condition}"
        for name in bundles:
            if ("bundle", name) in declared.orders:
                yield f"the bundle {name} is not gone"

    async def inventory(self) -> AsyncIterator[str]:
        for kind in DECLARED.values():
            truth = {name: await self._holds(name, kind) for name in self._declared.members}
            for number, hub in enumerate(self._hubs):
                shown, listing = defaultdict(dict), hub.list(kind)
                async for item in listing:
                    shown[item.member][_key(item.object)] = _comparable(kind, item.object)
                for member, gap in listing.gaps.items():
                    yield f"hub-{number}: {member} {gap}"
                for member in truth.keys() | shown.keys():
                    where = f"hub-{number}: {kind.id} of {member}"
                    for each in _differing(where, shown[member], truth.get(member, {})):
                        yield each

    async def bundles(self) -> AsyncIterator[str]:
        declared = self._declared
        for member in declared.members:
            wanted = {
                name: {"version": version, "member": member}
                for versions in declared.bundles.values()
                for name, version in versions.items()
            }
            if client := self._clients.get(member):
                found = {
                    each.metadata.name: each for each in await client.list(ConfigMap, NAMESPACE)
                }
                for (cluster, _, name), version in declared.foreign.items():
                    if cluster == member:
                        foreign = found.pop(name, None)
                        if not foreign or foreign.metadata.resource_version != version:
                            yield f"the foreign ConfigMap {name} on {member} has changed"
                # A member that was away may never have got a released one.
                held = {n: each.data for n, each in found.items() if n not in declared.released}
            else:
                parcels = (await self._world.crowd.parcels(member)).values()
                manifests = (json.loads(each) for parcel in parcels for each in parcel.objects)
                held = {each["metadata"]["name"]: each["data"] for each in manifests}
                held.pop("taken", None)  # Nobody squats on a simulated member.
            for each in _differing(f"ConfigMaps on {member}", held, wanted):
                yield each

    async def imports(self) -> AsyncIterator[str]:
        exporters = {name: each for name, each in self._declared.exports.items() if each}
        slices = {name: await _items(c, services.SLICES) for name, c in self._clients.items()}
        offered = {
            (name, member): _addresses(each)
            for member, items in slices.items()
            for each in items
            if (name := each["metadata"]["name"]) in exporters
        }
        for member, client in self._clients.items():
            imports = {
                each["metadata"]["name"]: {
                    entry["cluster"] for entry in each.get("status", {}).get("clusters", ())
                }
                for each in await _items(client, services.IMPORTS)
            }
            derived = {
                name: each["metadata"]["name"]
                for each in await _items(client, services.SERVICES)
                if (name := _label(each, services.IMPORT_LABEL))
            }
            routed = defaultdict(list)
            for each in slices[member]:
                # Simulated members export IPv6, which these clusters cannot route.
                if (name := _label(each, services.SERVICE_NAME)) not in (None, DISTANT):
                    routed[name, _label(each, services.SOURCE_CLUSTER)] += _addresses(each)
                    if _label(each, services.LOCAL_NAME) != derived.get(name):
                        yield f"a slice of {name} on {member} is behind no Service"
            for name in derived.keys() - exporters.keys():
                yield f"the Service of {name} is still on {member}"
            for each in (
                *_differing(f"ServiceImports on {member}", imports, exporters),
                *_differing(f"imported endpoints on {member}", routed, offered),
            ):
                yield each
        for member in self._importers:
            parcels = (await self._world.crowd.parcels(member)).values()
            merged = (each.imported.service for each in parcels if each.HasField("imported"))
            imports = {each.name: {export.member for export in each.exports} for each in merged}
            for each in _differing(f"imports of {member}", imports, exporters):
                yield each

    async def _holds(self, member: str, kind: Kind[Reported]) -> dict[str, object]:
        if (client := self._clients.get(member)) is None:
            encoded = (await self._world.crowd.holds(member, kind.id)).values()
        elif kind is SERVICE_EXPORTS:
            metas = (each["metadata"] for each in await _items(client, services.EXPORTS))
            return {key_of(meta["namespace"], meta["name"]): meta["uid"] for meta in metas}
        else:
            path = Resource(kind.api_version, kind.name, kind.plural).path()
            body = b""
            with ignoring(*[404] * kind.optional):
                body = await client.request("GET", path, accept=PROTOBUF)
            encoded = envelope_pb2.List.FromString(envelope_pb2.Envelope.FromString(body[4:]).raw)
            encoded = encoded.items
        objects = list(map(kind.message.FromString, encoded))
        for each in objects:
            each.DiscardUnknownFields()
        return {_key(each): _comparable(kind, each) for each in objects}


def _key(found: Reported) -> str:
    return key_of(found.metadata.namespace, found.metadata.name)


def _comparable(kind: Kind[Reported], found: Reported) -> object:
    """An API server has no protobuf for a custom resource."""
    return found.metadata.uid if kind is SERVICE_EXPORTS else found


def _differing(
    where: str, found: Mapping[Any, object], wanted: Mapping[Any, object]
) -> Iterator[str]:
    for key in sorted(found.keys() | wanted.keys()):
        if key not in found:
            yield f"{where}: {key} is missing"
        elif key not in wanted:
            yield f"{where}: {key} should be gone"
        elif found[key] != wanted[key]:
            yield f"{where}: {key} differs"


async def _items(client: Client, resource: Resource) -> list[dict[str, Any]]:
    return json.loads(await client.request("GET", resource.path(NAMESPACE)))["items"]


def _label(found: dict[str, Any], key: str) -> str | None:
    return found["metadata"].get("labels", {}).get(key)


def _addresses(endpoint_slice: dict[str, Any]) -> list[str]:
    ready = (each for each in endpoint_slice["endpoints"] or () if each["conditions"]["ready"])
    return sorted(each["addresses"][0] for each in ready)
