"""Columns, JSON and selectors, each against what a real API server says of the same objects."""

import asyncio
import json
import random
import time
from contextlib import AsyncExitStack, suppress

import pytest

from muster_cli.output import columns
from muster_cli.output.documents import document
from muster_kube import wire
from muster_kube.client import Client
from muster_kube.errors import ApiError
from muster_kube.resource import Resource
from muster_kube.syntax.selectors import SelectorError, matches, parse_fields, parse_labels
from muster_proto import kinds
from muster_proto import objects_pb2 as objects
from muster_proto.kinds import ENDPOINT_SLICES, ENDPOINTS, KINDS, NODES, PODS, SERVICES
from muster_proto.kinds import SERVICE_CIDRS as CIDRS

NAME = "like-kubectl"
TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"
MERGE = "application/merge-patch+json"
NAMESPACES = Resource("v1", "Namespace", "namespaces")
RUNTIME_CLASSES = Resource("node.k8s.io/v1", "RuntimeClass", "runtimeclasses")

KEYS = ["a", "b", "in", "example.com/n"]
VALUES = ["", "x", "Y_1.z", "notin", "7", "010", "9223372036854775807", "9223372036854775808"]
SCALARS = {"Time", "Quantity", "IntOrString"}

each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def path(kind, name="", subresource=""):
    resource = Resource(kind.api_version, kind.name, kind.plural)
    return resource.path(NAME if kind.namespaced else "", name, subresource)


def some(rng, choices, chance=0.5):
    return [choice for choice in choices if rng.random() < chance]


def past(rng):
    """From a second to thirty years ago, so that every wording of an age comes up."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 10 ** rng.uniform(0, 9)))


def container_status(rng, name):
    def terminated(reason, exit_code, signal=0):
        times = {"startedAt": past(rng), "finishedAt": past(rng)}
        return {"terminated": {"reason": reason, "exitCode": exit_code, "signal": signal, **times}}

    states = [
        *[{"running": {"startedAt": past(rng)}}] * 3,
        *[terminated("Completed", 0)] * 3,
        terminated(rng.choice(["Error", "OOMKilled"]), 137),
        terminated("", rng.choice([0, 2]), rng.choice([0, 9])),
        {"waiting": {"reason": rng.choice(["CrashLoopBackOff", "PodInitializing", ""])}},
    ]
    return {
        "name": name,
        "state": rng.choice(states),
        "lastState": rng.choice([{}, terminated("Error", 1)]),
        "ready": rng.random() < 0.7,
        "started": rng.choice([True, True, False, None]),
        "restartCount": rng.choice([0, 0, 1, 12]),
    }


def generated_pod(rng):
    main = [{"name": f"main-{i}", "image": "web"} for i in range(rng.randint(1, 3))]
    init = [
        {"name": f"init-{i}", "image": "setup", "restartPolicy": rng.choice([None, "Always"])}
        for i in range(rng.choice([0, 0, 1, 2, 3]))
    ]
    gates = ["example.com/a", "example.com/b"]
    conditions = [
        {"type": name, "status": rng.choice(["True", "False"]), "lastTransitionTime": past(rng)}
        for name in some(rng, ["Initialized", "Ready", *gates], 0.8)
    ]
    return {
        "metadata": {"labels": {key: rng.choice(VALUES) for key in some(rng, KEYS)}},
        "spec": {
            "nodeName": "somewhere",
            "containers": main,
            "initContainers": init,
            "readinessGates": [{"conditionType": gate} for gate in some(rng, gates)],
        },
        "status": {
            "phase": rng.choice(["Pending", "Running", "Running", "Succeeded", "Failed"]),
            "reason": rng.choice(["", "", "", "Evicted", "NodeLost"]),
            "conditions": conditions,
            "containerStatuses": [container_status(rng, c["name"]) for c in some(rng, main, 0.9)],
            "initContainerStatuses": [container_status(rng, c["name"]) for c in init],
        },
        "deleted": rng.random() < 0.15,
    }


def pods(namespace_uid):
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": NAME, "uid": namespace_uid}
    resources = {"requests": {"cpu": "0.25"}, "limits": {"cpu": "2", "memory": "1024Mi"}}
    containers = [{"name": "main", "image": "web", "resources": resources}]
    yield {"spec": {"containers": containers, "schedulingGates": [{"name": "wait"}]}}
    yield {
        "metadata": {"ownerReferences": [{**owner, "controller": True}]},
        "spec": {
            "containers": containers,
            "resources": {"limits": {"cpu": "4"}},
            "hostNetwork": True,
            "serviceAccountName": "robot",
            "runtimeClassName": NAME,
        },
        "status": {
            "hostIP": "192.0.2.1",
            "podIP": "192.0.2.2",
            "podIPs": [{"ip": "192.0.2.2"}, {"ip": "2001:db8::2"}],
            "startTime": "2024-02-29T23:59:59Z",
            "nominatedNodeName": "elsewhere",
            "containerStatuses": [
                {"name": "main", "resources": resources, "allocatedResources": {"cpu": "1"}}
            ],
        },
    }
    rng = random.Random(1)
    for _ in range(300):
        yield generated_pod(rng)


def services():
    ports = [
        {"name": "web", "port": 80, "targetPort": "http", "appProtocol": "kubernetes.io/h2c"},
        {"name": "dns", "port": 53, "targetPort": 5353, "protocol": "UDP"},
    ]
    external = {"externalIPs": ["192.0.2.9", "192.0.2.8"]}
    balancer = {"type": "LoadBalancer", "ports": ports}
    ingress = [{"hostname": "a-long-name.example.com"}, {"ip": "192.0.2.7", "hostname": "b.test"}]
    balanced = {"loadBalancer": {"ingress": ingress}}
    yield {"spec": {"ports": ports, "selector": {"tier": "web", "tier-2": "", "app": "shop"}}}
    yield {"spec": {"ports": ports, "sessionAffinity": "ClientIP", **external}}
    yield {"spec": {"clusterIP": "None"}}
    yield {"spec": {"type": "NodePort", "ports": ports, "trafficDistribution": "PreferClose"}}
    yield {"spec": {"type": "ExternalName", "externalName": "db.example.com"}}
    yield {"spec": balancer}
    yield {"spec": balancer | external}
    yield {"spec": balancer, "status": balanced}
    yield {"spec": balancer | external, "status": balanced}


TARGET = {"kind": "Pod", "namespace": NAME, "name": "web-0"}
BACKEND = {"hostname": "web", "nodeName": "somewhere", "targetRef": TARGET}
IPS = [f"192.0.2.{host}" for host in range(1, 6)]
PORTS = [{"name": f"p{n}", "port": 8000 + n, "appProtocol": "http"} for n in range(4)]


def endpoints():
    addresses = [{"ip": ip, **BACKEND} for ip in IPS]
    yield {}
    yield {"subsets": [{"notReadyAddresses": addresses[:1], "ports": PORTS[:1]}]}
    yield {"subsets": [{"addresses": addresses}]}
    yield {"subsets": [{"addresses": addresses[:3], "ports": PORTS[:1]}]}
    yield {"subsets": [{"addresses": addresses[:2], "ports": PORTS}]}
    yield {
        "subsets": [
            {"addresses": [{"ip": "2001:db8::1"}], "ports": PORTS[:1]},
            {"addresses": addresses, "ports": PORTS[1:3]},
        ]
    }


def endpoint_slices():
    conditions = [
        {},
        {"ready": True, "serving": False},
        {"ready": False, "serving": False, "terminating": True},
    ]
    backends = [
        {"addresses": IPS[i : i + 2], "zone": "east", "conditions": each, **BACKEND}
        for i, each in enumerate(conditions)
    ]
    ipv6 = [{"addresses": ["2001:db8::1"]}]
    yield {"addressType": "IPv4"}
    yield {"addressType": "IPv4", "ports": PORTS, "endpoints": backends}
    yield {"addressType": "IPv6", "ports": [{"name": "any"}, {}, PORTS[0]], "endpoints": ipv6}
    yield {"addressType": "FQDN", "ports": [{}], "endpoints": [{"addresses": ["a.example.com"]}]}


def nodes():
    def ready(status):
        since = {"reason": "Kubelet", "lastTransitionTime": "2025-01-02T03:04:05Z"}
        return [
            {"type": "DiskPressure", "status": "True"},
            {"type": "Ready", "status": status, **since},
        ]

    roles = ["node-role.kubernetes.io/worker", "node-role.kubernetes.io/control-plane"]
    yield {}
    yield {"spec": {"unschedulable": True}, "status": {"conditions": ready("False")}}
    yield {"status": {"conditions": ready("Unknown")}}
    yield {
        "metadata": {"labels": dict.fromkeys(roles, "") | {"kubernetes.io/role": "edge"}},
        "spec": {
            "podCIDRs": ["198.51.100.0/24", "2001:db8:1::/64"],
            "taints": [{"key": "gpu", "value": "only", "effect": "NoSchedule"}],
        },
        "status": {
            "conditions": ready("True"),
            "capacity": {"cpu": "8", "memory": "32Gi", "example.com/gpu": "0"},
            "allocatable": {"cpu": "7500m", "memory": "30Gi"},
            "addresses": [
                {"type": name, "address": ip}
                for name, ip in zip(["ExternalIP", "InternalIP"] * 2, IPS[:4], strict=True)
            ],
            "nodeInfo": {
                "kernelVersion": "6.1.0",
                "osImage": "Debian GNU/Linux 12",
                "containerRuntimeVersion": "containerd://2.1.0",
                "kubeletVersion": "v1.34.0",
                "operatingSystem": "linux",
                "architecture": "arm64",
            },
        },
    }


def workloads(spec, status):
    """One as it is made, and one with `status`, which has a different number in each field."""
    labels = {"app": "shop", "app-2": "", "tier": "web"}
    expressions = [
        {"key": "tier", "operator": "In", "values": ["web", "api"]},
        {"key": "zone", "operator": "NotIn", "values": ["b", "a"]},
        {"key": "app-2", "operator": "Exists"},
        {"key": "canary", "operator": "DoesNotExist"},
    ]
    containers = [{"name": "main", "image": "web:2"}, {"name": "proxy", "image": "shop/proxy"}]
    plain = {"metadata": {"labels": labels}, "spec": {"containers": containers[:1]}}
    full = plain | {"spec": {"containers": containers, "nodeSelector": {"os": "linux", "a": ""}}}
    selector = {"matchLabels": {"app": "shop"}, "matchExpressions": expressions}
    yield {"spec": {"selector": {"matchLabels": labels}, "template": plain}}
    yield {"spec": {"selector": selector, "template": full, **spec}, "status": status}


REPLICAS = {"replicas": 8, "updatedReplicas": 7, "readyReplicas": 6, "availableReplicas": 5}
STUCK = {
    "type": "Progressing",
    "status": "False",
    "reason": "ProgressDeadlineExceeded",
    "lastUpdateTime": "2025-06-07T08:09:10Z",
    "lastTransitionTime": "2025-01-02T03:04:05Z",
}
DAEMONS = {
    "desiredNumberScheduled": 9,
    "currentNumberScheduled": 8,
    "updatedNumberScheduled": 7,
    "numberReady": 6,
    "numberAvailable": 5,
}


async def create(client, kind, name, sample):
    body = {key: value for key, value in sample.items() if key not in ("status", "deleted")}
    body["metadata"] = {"name": name, **sample.get("metadata", {})}
    await client.request("POST", path(kind), body=body)
    if sample.get("deleted"):  # With no kubelet to confirm the deletion, the pod stays.
        await client.request("DELETE", path(kind, name))
    if status := sample.get("status"):
        target = path(kind, name, "status")
        await client.request("PATCH", target, body={"status": status}, content_type=MERGE)


async def remove(client, target):
    """Returns once it is gone, so that later tests do not see it go."""
    with pytest.raises(ApiError, match="not found"):
        await client.request("DELETE", target)
        async with asyncio.timeout(60):
            while True:
                # A ServiceCIDR's finalizer would hold it for ten seconds.
                release = {"metadata": {"finalizers": None}}
                await client.request("PATCH", target, body=release, content_type=MERGE)
                await asyncio.sleep(0.1)


@pytest.fixture(scope="module")
async def client(cluster):
    async with Client(cluster.target) as client:
        yield client


@pytest.fixture(scope="module")
async def reported(recent_kubernetes, client):
    """For each kind, the samples by name, as an agent would report them."""
    async with AsyncExitStack() as cleanup:
        named = {"metadata": {"name": NAME}}
        namespace = json.loads(await client.request("POST", NAMESPACES.path(), body=named))
        cleanup.push_async_callback(remove, client, NAMESPACES.path(name=NAME))
        cleanup.push_async_callback(
            client.request, "DELETE", path(PODS), params={"gracePeriodSeconds": "0"}
        )
        sandbox = {**named, "handler": "sandbox", "overhead": {"podFixed": {"cpu": "50m"}}}
        await client.request("POST", RUNTIME_CLASSES.path(), body=sandbox)
        cleanup.push_async_callback(remove, client, RUNTIME_CLASSES.path(name=NAME))

        samples = {
            PODS: pods(namespace["metadata"]["uid"]),
            SERVICES: services(),
            ENDPOINTS: endpoints(),
            ENDPOINT_SLICES: endpoint_slices(),
            NODES: nodes(),
            CIDRS: [{"spec": {"cidrs": ["203.0.113.0/24", "2001:db8:2::/112"]}}],
            kinds.NAMESPACES: [{}],
            kinds.DEPLOYMENTS: workloads(
                {"replicas": 9, "paused": True}, REPLICAS | {"conditions": [STUCK]}
            ),
            kinds.STATEFUL_SETS: workloads({"replicas": 9, "serviceName": "db"}, REPLICAS),
            kinds.DAEMON_SETS: workloads({}, DAEMONS),
        }
        found = {kind: {} for kind in samples}
        for kind, of_kind in samples.items():
            for number, sample in enumerate(of_kind):
                name = f"{NAME}-{kind.plural}-{number}"
                await create(client, kind, name, sample)
                if not kind.namespaced:
                    cleanup.push_async_callback(remove, client, path(kind, name))
                body = await client.request("GET", path(kind, name), accept=wire.PROTOBUF)
                found[kind][name] = kind.message.FromString(wire.unwrap(body))
                found[kind][name].DiscardUnknownFields()
        yield found


@each_kind
@pytest.mark.parametrize("wide", [False, True], ids=["normal", "wide"])
async def test_rows_equal_the_servers_own_table(client, reported, kind, wide):
    asked = int(time.time())
    table = json.loads(await client.request("GET", path(kind), accept=TABLE))
    moments = range(asked, int(time.time()) + 1)

    shown = {
        index: column["name"].upper()
        for index, column in enumerate(table["columnDefinitions"])
        if wide or column["priority"] == 0
    }
    assert columns.headers(kind, wide) == tuple(shown.values())
    theirs = {row["cells"][0]: [str(row["cells"][i]) for i in shown] for row in table["rows"]}
    for name, obj in reported[kind].items():
        # The server read its clock, for each age anew, at one of these moments.
        ours = zip(*(columns.row(kind, obj, now, wide) for now in moments), strict=True)
        closest = [
            c if c in cells else cells[0] for c, cells in zip(theirs[name], ours, strict=True)
        ]
        assert closest == theirs[name]


def test_the_sample_pods_show_every_form_of_status(reported):
    shown = {columns.row(PODS, pod, 0, wide=False)[2] for pod in reported[PODS].values()}
    assert shown >= {
        *("Pending", "Running", "Completed", "NotReady", "Evicted", "SchedulingGated"),
        *("CrashLoopBackOff", "OOMKilled", "Signal:9", "ExitCode:2", "Terminating", "Unknown"),
        *("Init:0/1", "Init:1/2", "Init:Error", "Init:CrashLoopBackOff", "Init:ExitCode:2"),
    }


def declared_part(message, theirs):
    """The server's JSON, less what objects.proto does not declare or cannot tell from unset."""
    if message is None or message.name in SCALARS or message.GetOptions().map_entry:
        return theirs
    if isinstance(theirs, list):
        return [declared_part(message, item) for item in theirs]
    return {
        field.json_name: declared_part(field.message_type, value)
        for field in message.fields
        if (value := theirs.get(field.json_name)) or (value is not None and field.has_presence)
    }


@each_kind
async def test_a_document_is_the_declared_part_of_the_servers_json(client, reported, kind):
    for name, obj in reported[kind].items():
        theirs = json.loads(await client.request("GET", path(kind, name)))
        assert document(kind, obj, "edge-7", stale=False) == {
            "apiVersion": theirs["apiVersion"],
            "kind": theirs["kind"],
            "member": "edge-7",
            "stale": False,
            **declared_part(kind.message.DESCRIPTOR, theirs),
        }


def declared_fields(messages):
    for message in messages:
        if not message.GetOptions().map_entry:
            yield from (field.full_name for field in message.fields)
            yield from declared_fields(message.nested_types)


def set_fields(obj):
    for field, value in obj.ListFields():
        yield field.full_name
        if not field.message_type:
            continue
        if field.message_type.GetOptions().map_entry:
            parts = [part for part in value.values() if not isinstance(part, str)]
        else:
            parts = value if field.is_repeated else [value]
        for part in parts:
            yield from set_fields(part)


def test_the_samples_set_every_declared_field(reported):
    """With the test above, this proves each field's number and JSON name."""
    samples = [obj for of_kind in reported.values() for obj in of_kind.values()]
    declared = set(declared_fields(objects.DESCRIPTOR.message_types_by_name.values()))
    from_json = set(declared_fields([objects.Other.DESCRIPTOR, objects.ServiceExport.DESCRIPTOR]))
    assert declared - from_json == {field for obj in samples for field in set_fields(obj)}


def label_selector(rng):
    """Well-formed tokens, of which about half the time one is replaced or another slipped in."""
    tokens = []
    for _ in range(rng.choice([1, 1, 2])):
        key = rng.choice(KEYS)
        listed = ",".join(rng.choices([*VALUES, "", ""], k=rng.randint(0, 4)))
        forms = [
            [key],
            ["!", key],
            [key, rng.choice(["=", "==", "!=", "<", ">"]), rng.choice(VALUES)],
            [key, rng.choice([" in", " notin"]), "(", listed, ")"],
        ]
        tokens += [",", *rng.choices(forms, weights=[1, 1, 4, 4])[0]]
    del tokens[0]
    if rng.random() < 0.5:
        noise = [*"=!(),<>/-.\0\n\vé", "", "in", "-1", "A.com/a", "a/b/c", "x" * 63, "x" * 64]
        at = rng.randint(0, len(tokens))
        tokens[at : at + rng.randint(0, 1)] = [rng.choice(noise)]
    return "".join(token + rng.choice(["", "", "", " ", "\t"]) for token in tokens)


async def selected_by_server(client, **params):
    """`None` for a selector that the server refuses."""
    try:
        params["includeObject"] = "None"
        table = json.loads(await client.request("GET", path(PODS), params=params, accept=TABLE))
    except ApiError as error:
        assert error.code == 400
        return None
    return {row["cells"][0] for row in table["rows"] or ()}


async def test_label_selectors_are_refused_and_select_as_on_the_server(client, reported):
    labels = {name: dict(pod.metadata.labels) for name, pod in reported[PODS].items()}
    rng = random.Random(2)
    commas = [f"a in ({a}{',' * n}{b})" for a in ("", "x") for b in ("", "7") for n in range(6)]
    outcomes = []
    for text in [*commas, *(label_selector(rng) for _ in range(500))]:
        ours = None
        with suppress(SelectorError):
            requirements = parse_labels(text)
            ours = {name for name in labels if matches(requirements, labels[name])}
        assert ours == await selected_by_server(client, labelSelector=text), repr(text)
        outcomes.append(ours)
    assert outcomes.count(None) > 100
    assert sum(map(bool, outcomes)) > 100


async def test_field_selectors_are_refused_and_select_as_on_the_server(client, reported):
    phases = {name: pod.status.phase for name, pod in reported[PODS].items()}
    values = ["Running", "", " Failed", "a=b", r"a\=b", r"a\,b", "a,b", r"a\\", r"a\b", "a\\", "!"]
    terms = [f"status.phase{op}{value}" for op in ("=", "==", "!=", "===") for value in values]
    for text in [*terms, *(f",{term},,status.phase!=Pending" for term in terms), "status.phase"]:
        ours = None
        with suppress(SelectorError):
            requirements = parse_fields(text)
            if all(each.field == "status.phase" for each in requirements):
                ours = {
                    name
                    for name, phase in phases.items()
                    if all((phase == each.value) == each.equal for each in requirements)
                }
        assert ours == await selected_by_server(client, fieldSelector=text), repr(text)
