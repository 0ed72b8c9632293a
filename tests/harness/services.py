"""Multi-cluster services as a member's admin sees them: plain objects in one namespace."""

import asyncio
import contextlib
import json
import secrets
from datetime import UTC, datetime, timedelta

from muster_cli.local import samples
from muster_hub import names
from muster_kube.client import Client
from muster_kube.models import ConfigMap
from muster_kube.resource import Metadata, Resource
from tests.harness.asking import read
from tests.harness.fleet import MERGE
from tests.harness.waiting import eventually

GROUP = "multicluster.x-k8s.io"
EXPORTS = Resource(f"{GROUP}/v1beta1", "ServiceExport", "serviceexports")
IMPORTS = Resource(f"{GROUP}/v1beta1", "ServiceImport", "serviceimports")
SLICES = Resource("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
SERVICES = Resource("v1", "Service", "services")
PODS = Resource("v1", "Pod", "pods")
NODES = Resource("v1", "Node", "nodes")
DEFINITIONS = Resource(
    "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions"
)

IMPORT_LABEL = "muster.dev/import"
SERVICE_NAME = "multicluster.kubernetes.io/service-name"
SOURCE_CLUSTER = "multicluster.kubernetes.io/source-cluster"
MANAGED_BY = "endpointslice.kubernetes.io/managed-by"
LOCAL_NAME = "kubernetes.io/service-name"


def manifest(resource, name, namespace, *, labels=None, **rest):
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **rest}


def port(name, number, protocol="TCP", **rest):
    return {"name": name, "port": number, "protocol": protocol, **rest}


HTTP = port("http", 80, targetPort=8080)


def endpoint_slice(name, namespace, service, addresses, *, unready=(), family="IPv4"):
    """As the owner of a Service with no selector writes it."""
    return manifest(
        SLICES,
        name,
        namespace,
        labels={LOCAL_NAME: service, MANAGED_BY: "an-admin"},
        addressType=family,
        ports=[port("http", 8080)],
        endpoints=[
            {"addresses": [each], "conditions": {"ready": each not in unready}}
            for each in addresses
        ],
    )


async def until_equal(look, expected, timeout=30):
    """Waits until `await look()` gives `expected`."""
    __tracebackhide__ = True

    async def is_as_expected():
        assert await look() == expected
        return True

    await eventually(is_as_expected, timeout)


async def set_defaults(fleet, text):
    metadata = Metadata(name=names.DEFAULTS_CONFIG_MAP, namespace=names.NAMESPACE)
    await fleet.client.apply(ConfigMap(metadata=metadata, data={"config.yaml": text}).manifest())


async def remove_definitions(cluster):
    """Leaves a shared cluster as it was before any member there enabled services."""
    async with Client(cluster.target) as client:
        for name in (f"{each.plural}.{GROUP}" for each in (EXPORTS, IMPORTS)):
            await client.delete(DEFINITIONS, name)
            await until_equal(lambda name=name: read(client, DEFINITIONS.path(name=name)), None)


class Site:
    """One namespace of one member. Methods are about the service `web`, unless given a name."""

    def __init__(self, member, index, namespace):
        self.member = member
        self.name = member.name
        self.client = member.client
        self.namespace = namespace
        self.node = f"node-of-{member.name}"
        self.zone = f"zone-of-{member.name}"
        self._index = index

    def ip(self, number):
        return f"10.{self._index}.0.{number}"

    def ipv6(self, number):
        return f"fd00:{self._index}::{number}"

    def targets(self, *numbers, port=8080):
        return {(self.ip(number), port) for number in numbers}

    def beside(self, namespace):
        return Site(self.member, self._index, namespace)

    async def open(self):
        await samples.create(self.client, samples.namespace(self.namespace))
        return self

    async def get(self, resource, name="web"):
        return await read(self.client, resource.path(self.namespace, name))

    async def list(self, resource, labels=""):
        path, params = resource.path(self.namespace), {"labelSelector": labels}
        return json.loads(await self.client.request("GET", path, params=params))["items"]

    async def create(self, body):
        path = Resource.of(body).path(self.namespace)
        return json.loads(await self.client.request("POST", path, body=body))

    async def patch(self, resource, name, changes, subresource=""):
        path = resource.path(self.namespace, name, subresource)
        await self.client.request("PATCH", path, body=changes, content_type=MERGE)

    async def delete(self, resource, name="web"):
        assert await self.client.delete(resource, name, self.namespace)

    async def serve(self, name="web", *, pods=(1,), ports=(HTTP,), **spec):
        """A Service with ready pods, which the cluster's own controller makes slices for."""
        spec = {"selector": {"app": name}, "ports": list(ports)} | spec
        await self.create(manifest(SERVICES, name, self.namespace, spec=spec))
        for number in pods:
            await self.run_pod(number, name)

    async def run_pod(self, number, service="web", *, listens=8080, dual_stack=False, **spec):
        name, labels = f"{service}-{number}", {"app": service}
        pod = samples.pod(name, self.namespace, labels=labels, node=self.node, ip=self.ip(number))
        pod["spec"] |= spec
        pod["spec"]["containers"][0]["ports"][0]["containerPort"] = listens
        if dual_stack:
            pod["status"]["podIPs"].append({"ip": self.ipv6(number)})
        await samples.create(self.client, pod)

    async def set_ready(self, number, ready, service="web"):
        status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
        await self.patch(PODS, f"{service}-{number}", {"status": status}, "status")

    async def export(self, name="web", **spec):
        body = manifest(EXPORTS, name, self.namespace) | ({"spec": spec} if spec else {})
        return await self.create(body)

    async def offer(self, name="web", **options):
        await self.serve(name, **options)
        return await self.export(name)

    async def slices(self, name="web"):
        return await self.list(SLICES, f"{SERVICE_NAME}={name}")

    async def derived(self, name="web"):
        found = await self.list(SERVICES, f"{IMPORT_LABEL}={name}")
        assert len(found) <= 1, found
        return found[0] if found else None

    async def endpoints(self, name="web"):
        """Every imported endpoint, by address."""
        slices = await self.slices(name)
        return {e["addresses"][0]: e for each in slices for e in each["endpoints"] or ()}

    async def routes(self, name="web"):
        """What kube-proxy would make of the derived Service: ready targets by port and protocol."""
        if not (service := await self.derived(name)):
            return None
        slices = await self.list(SLICES, f"{LOCAL_NAME}={service['metadata']['name']}")
        return {
            (front["port"], front["protocol"]): {
                (endpoint["addresses"][0], back["port"])
                for each in slices
                for back in each["ports"] or ()
                if (back.get("name", ""), back["protocol"])
                == (front.get("name", ""), front["protocol"])
                for endpoint in each["endpoints"] or ()
                if endpoint["conditions"].get("ready", True)
            }
            for front in service["spec"]["ports"]
        }

    async def objects(self, name="web"):
        """All that stands for the import here."""
        found = await self.get(IMPORTS, name), await self.derived(name), *await self.slices(name)
        return [each for each in found if each]

    async def uids(self, name="web"):
        return {each["metadata"]["uid"] for each in await self.objects(name)}

    async def until_routes(self, routes, name="web"):
        await until_equal(lambda: self.routes(name), routes)

    async def until_reaches(self, targets, name="web"):
        await self.until_routes({(80, "TCP"): targets}, name)

    async def until_gone(self, name="web"):
        await until_equal(lambda: self.objects(name), [])

    async def until_import(self, name="web", *, clusters=None, **spec):
        """Waits for a Ready import with these fields, where `None` is an absent one."""

        async def is_imported():
            found = await self.get(IMPORTS, name)
            assert _condition(found, "Ready")["status"] == "True", found
            assert {key: found["spec"].get(key) or None for key in spec} == spec
            if clusters:
                listed = [each["cluster"] for each in found["status"]["clusters"]]
                assert sorted(listed) == sorted(each.name for each in clusters)
            return found

        return await eventually(is_imported)

    async def until(self, type_, status, reason=None, *, name="web", of=EXPORTS):
        """Waits for a condition that has seen the current spec. Reasons may come in any order."""

        async def holds():
            found = _condition(await self.get(of, name), type_)
            assert found["status"] == status, found
            assert not reason or set(found["reason"].split(",")) == set(reason.split(",")), found
            return found

        return await eventually(holds)


def _condition(found, type_):
    assert found, "it does not exist"
    conditions = {each["type"]: each for each in found.get("status", {}).get("conditions", ())}
    assert type_ in conditions, found
    if found["kind"] == EXPORTS.kind:  # An import's spec and status have the same writer.
        assert conditions[type_].get("observedGeneration") == found["metadata"]["generation"], found
    return conditions[type_]


async def until_older(export):
    """An export that is made after this is younger, though timestamps hold whole seconds."""
    made = datetime.fromisoformat(export["metadata"]["creationTimestamp"])
    await eventually(lambda: datetime.now(UTC) > made + timedelta(seconds=1))


async def caught_up(exporter, *importers):
    """Sends a new service the whole way. By then, what the exporter did earlier has had its say."""
    name = f"marker-{secrets.token_hex(3)}"
    await exporter.offer(name, pods=[250])
    for each in importers:
        await each.until_reaches(exporter.targets(250), name)
        await each.until_import(name)


class ClusterSet:
    """Members that take part, with a node each: without it, their pods would get no endpoints."""

    def __init__(self, members):
        self.members = members

    async def sites(self):
        """A new namespace, the same on every member."""
        namespace = f"test-{secrets.token_hex(4)}"
        sites = [Site(each, 200 + index, namespace) for index, each in enumerate(self.members)]
        for site in sites:
            site.member.fleet.namespaces.append((site.client, namespace))
        return await asyncio.gather(*(each.open() for each in sites))

    @classmethod
    @contextlib.asynccontextmanager
    async def joined(cls, members):
        self = cls(members)
        homes = [Site(each, 200 + index, "") for index, each in enumerate(members)]
        try:
            for home in homes:
                node = samples.node(home.node, pod_cidr=f"{home.ip(0)}/24")
                node["metadata"]["labels"]["topology.kubernetes.io/zone"] = home.zone
                await samples.create(home.client, node)
            await asyncio.gather(*(each.join("--enable-services") for each in members))
            yield self
        finally:
            for home in homes:
                if home.member.process:
                    await home.member.process.kill()
                await home.client.delete(NODES, home.node)
