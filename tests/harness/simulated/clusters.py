"""The objects of a made-up cluster, as an agent would report them. A seed always gives the same.

Building 2,000,000 messages would take minutes. So a few blueprints are built, with a mark wherever
clusters differ, and each member has a copy with a tag of its own in place of the mark.
"""

import random
import uuid
from collections import Counter
from dataclasses import dataclass

from muster_member.usage import Tally
from muster_proto import objects_pb2 as objects
from muster_proto.kinds import DECLARED, key_of
from muster_proto.link_pb2 import Usage
from muster_proto.services import SERVICE_NAME_LABEL

# As long as a tag, so that every length in the encoding stays right.
_MARK = "@~^|"
_TAGS = range(0x1000, 0x10000)
_EPOCH = 1_760_000_000
_SLICE_ENDPOINTS = 100
_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_PRODUCTS = ("cart", "search", "billing", "catalog", "media", "auth", "ledger", "mail")
_COMPONENTS = ("api", "worker", "gateway", "indexer", "frontend")
_STAGES = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
_PORT = {"name": "http", "protocol": "TCP", "port": 8080}
_KINDS = {kind.message: name for name, kind in DECLARED.items()}


@dataclass(frozen=True)
class Shape:
    """Each workload is a Deployment, a Service, its Endpoints and an EndpointSlice."""

    pods: int
    workloads: int
    nodes: int
    namespaces: int = 12

    @classmethod
    def of_pods(cls, pods):
        return cls(pods, workloads=pods // 100 + 1, nodes=pods // 40 + 1)

    @classmethod
    def of_objects(cls, count):
        rest = cls(0, workloads=count // 25 + 1, nodes=count // 50 + 1)
        return cls(count - rest.objects, rest.workloads, rest.nodes)

    @property
    def objects(self):
        return self.pods + 4 * self.workloads + self.nodes + self.namespaces + 1


def tag_of(number):
    """Four hex digits, in no order, that no other member has."""
    return f"{_TAGS[number * 40_507 % len(_TAGS)]:x}"


def pod_cidr(tag):
    return f"fd00:{tag}::/48"


def service_cidr(tag):
    return f"fd01:{tag}::/108"


def entry(message):
    """The kind, the key and the bytes under which an informer would hold it."""
    meta = message.metadata
    data = message.SerializeToString(deterministic=True)
    return _KINDS[type(message)], key_of(meta.namespace, meta.name), data


@dataclass(frozen=True)
class Blueprint:
    objects: dict[str, dict[str, bytes]]
    usage: Usage

    @classmethod
    def of(cls, shape, seed):
        held, tally = {kind: {} for kind in DECLARED}, Tally()
        counting = {"pods": tally.pods, "nodes": tally.nodes}
        for message in _cluster(shape, random.Random(seed)):
            kind, key, data = entry(message)
            held[kind][key] = data
            if kind in counting:
                counting[kind].on_add(message)
        return cls(held, tally.usage(partial=False))

    def copy(self, tag):
        mark, raw = _MARK.encode(), tag.encode()
        return {
            kind: {key.replace(_MARK, tag): data.replace(mark, raw) for key, data in held.items()}
            for kind, held in self.objects.items()
        }


def namespace(name, chance, tag=_MARK):
    metadata = _metadata(chance, name, "", {"kubernetes.io/metadata.name": name}, tag)
    return objects.Namespace(metadata=metadata, status={"phase": "Active"})


def exported(namespace, name, *, endpoints, tag):
    """A Service, its slice and its export. Only the slice depends on `endpoints`."""
    chance = random.Random(f"{namespace}/{name}")
    places = [(f"{name}-{n}", f"fd00:{tag}::{n + 1:x}", f"node-{tag}-0") for n in range(endpoints)]
    service, _, endpoint_slice = _service(chance, name, namespace, 0xFFF0, places, tag)
    export = objects.ServiceExport(metadata=_metadata(chance, name, namespace, {}, tag))
    return [service, endpoint_slice, export]


def _cluster(shape, chance):
    cidrs = {"cidrs": [service_cidr(_MARK)]}
    yield objects.ServiceCIDR(metadata=_metadata(chance, "kubernetes", "", {}), spec=cidrs)
    for number in range(shape.namespaces):
        yield namespace(f"team-{number:02}", chance)
    for number in range(shape.nodes):
        yield _node(number, chance)
    # A few workloads are large, and most are small.
    weights = [chance.lognormvariate(0, 1.2) for _ in range(shape.workloads)]
    sizes = Counter(chance.choices(range(shape.workloads), weights, k=shape.pods))
    for number in range(shape.workloads):
        yield from _workload(number, sizes[number], shape, chance)


def _metadata(chance, name, namespace, labels, tag=_MARK):
    return objects.ObjectMeta(
        name=name,
        namespace=namespace,
        uid=_uid(chance, tag),
        creation_timestamp={"seconds": _EPOCH + chance.randrange(10**7)},
        labels=labels,
    )


def _uid(chance, tag=_MARK):
    return tag + str(uuid.UUID(int=chance.getrandbits(128), version=4))[len(tag) :]


def _quantities(**amounts):
    return {name: objects.Quantity(string=text) for name, text in amounts.items()}


def _node(number, chance):
    name = f"node-{_MARK}-{number}"
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "topology.kubernetes.io/zone": f"zone-{number % 3}",
    }
    node = objects.Node(metadata=_metadata(chance, name, "", labels))
    node.spec.pod_cidrs.append(f"fd00:{_MARK}:0:{number:x}::/64")
    status = objects.NodeStatus(
        capacity=_quantities(cpu="32", memory="128Gi", pods="110"),
        allocatable=_quantities(cpu="31500m", memory="120Gi", pods="110"),
        addresses=[{"type": "InternalIP", "address": f"fd02:{_MARK}::{number + 1:x}"}],
        node_info={"kubelet_version": "v1.34.3", "os_image": "Debian", "architecture": "amd64"},
    )
    for type_ in ("MemoryPressure", "DiskPressure", "PIDPressure", "Ready"):
        since = node.metadata.creation_timestamp
        status.conditions.add(type=type_, status=str(type_ == "Ready"), last_transition_time=since)
    node.status.CopyFrom(status)
    return node


def _workload(number, size, shape, chance):
    # Every other workload is the same release on all members, and so has the same labels there.
    is_common = number % 2 == 0
    release = random.Random(number) if is_common else chance
    product, component = release.choice(_PRODUCTS), release.choice(_COMPONENTS)
    app, where = f"{product}-{component}-{number}", f"team-{number % shape.namespaces:02}"
    version = f"{release.randint(1, 6)}.{release.randrange(30)}.{release.randrange(10)}"
    revision = "".join(release.choices(_LETTERS, k=6)) + ("b7c4" if is_common else _MARK)
    labels = {"app": app, "app.kubernetes.io/part-of": product, "version": version}
    memory, cpu = f"{release.choice((128, 256, 512))}Mi", f"{release.choice((50, 100, 250))}m"
    resources = objects.ResourceRequirements(
        requests=_quantities(cpu=cpu, memory=memory), limits=_quantities(memory=memory)
    )
    image = f"registry.example/{where}/{app}:{version}"
    spec = objects.PodSpec(
        containers=[objects.Container(name="app", image=image, resources=resources)],
        restart_policy="Always",
        service_account_name=app,
        scheduler_name="default-scheduler",
    )
    counts = ("replicas", "updated_replicas", "available_replicas", "ready_replicas")
    yield objects.Deployment(
        metadata=_metadata(chance, app, where, labels),
        spec={"replicas": size, "selector": {"match_labels": labels}, "template": {"spec": spec}},
        status=dict.fromkeys(counts, size),
    )

    metadata = _metadata(chance, "", where, labels | {"pod-template-hash": revision})
    owner = {"api_version": "apps/v1", "kind": "ReplicaSet", "name": f"{app}-{revision}"}
    metadata.owner_references.add(**owner, uid=_uid(chance), controller=True)
    model = objects.Pod(metadata=metadata, spec=spec, status=_running(metadata, resources))
    places = []
    for index in range(size):
        pod, node = objects.Pod(), chance.randrange(shape.nodes)
        pod.CopyFrom(model)
        pod.metadata.name = name = f"{app}-{revision}-{_MARK}{index:x}"
        pod.metadata.uid = _uid(chance)
        pod.spec.node_name = f"node-{_MARK}-{node}"
        pod.status.host_ip = f"fd02:{_MARK}::{node + 1:x}"
        pod.status.pod_ip = address = f"fd00:{_MARK}:0:{node:x}::{number + 1:x}:{index:x}"
        pod.status.pod_ips.add(ip=address)
        places.append((name, address, pod.spec.node_name))
        yield pod
    yield from _service(chance, app, where, number, places[:_SLICE_ENDPOINTS])


def _running(metadata, resources):
    since = metadata.creation_timestamp
    container = objects.ContainerStatus(
        name="app",
        state={"running": {"started_at": since}},
        ready=True,
        started=True,
        restart_count=0,
        allocated_resources=dict(resources.requests),
        resources=resources,
    )
    return objects.PodStatus(
        phase="Running",
        qos_class="Burstable",
        start_time=since,
        conditions=[{"type": t, "status": "True", "last_transition_time": since} for t in _STAGES],
        container_statuses=[container],
    )


def _service(chance, name, where, number, places, tag=_MARK):
    labels, address = {"app": name}, f"fd01:{tag}::{number + 1:x}"
    service = objects.Service(
        metadata=_metadata(chance, name, where, labels, tag),
        spec=objects.ServiceSpec(
            ports=[_PORT | {"target_port": {"int_val": _PORT["port"]}}],
            selector=labels,
            cluster_ip=address,
            cluster_ips=[address],
            type="ClusterIP",
            session_affinity="None",
            ip_families=["IPv6"],
            internal_traffic_policy="Cluster",
        ),
    )
    endpoints = objects.Endpoints(metadata=_metadata(chance, name, where, labels, tag))
    subset = endpoints.subsets.add(ports=[_PORT])
    sliced = _metadata(chance, f"{name}-{tag}", where, labels | {SERVICE_NAME_LABEL: name}, tag)
    endpoint_slice = objects.EndpointSlice(metadata=sliced, ports=[_PORT], address_type="IPv6")
    ready = objects.Endpoint.Conditions(ready=True, serving=True, terminating=False)
    for pod, ip, node in places:
        target = objects.ObjectReference(kind="Pod", namespace=where, name=pod)
        subset.addresses.add(ip=ip, target_ref=target, node_name=node)
        endpoint_slice.endpoints.add(
            addresses=[ip], conditions=ready, target_ref=target, node_name=node
        )
    return service, endpoints, endpoint_slice
