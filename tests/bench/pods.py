"""Pods as a Deployment and a kubelet would fill them: about 8 kB each, as stored.

The mean is 7.6 kB in protobuf, as etcd holds them, and 10.5 kB in JSON. That includes the
managedFields that the API server adds for those two writers. An index always gives the same pod.
"""

import asyncio
import json
import random
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus

from muster_cli.local import samples
from muster_kube.errors import ApiError
from muster_kube.wire import PROTOBUF

WORKLOADS = 200
NAMESPACES = 20
NODES = 500

_WRITERS = 12
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_PRODUCTS = ("cart", "search", "billing", "catalog", "media", "auth", "ledger", "mail")
_COMPONENTS = ("api", "worker", "gateway", "indexer", "frontend")
_SETTINGS = (
    "DATABASE_URL CACHE_URL QUEUE_URL AUTH_ISSUER OTEL_EXPORTER_OTLP_ENDPOINT FEATURE_FLAGS_URL "
    "SEARCH_URL BILLING_URL OBJECT_STORE_URL MAIL_RELAY CATALOG_URL SESSION_STORE_URL "
    "AUDIT_SINK_URL RATE_LIMITER_URL"
)
_TOKEN_MOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


@dataclass(frozen=True)
class _Workload:
    app: str
    namespace: str
    replica_set: str
    labels: dict
    annotations: dict
    container: dict
    image_id: str


def pod(index, *, owner_uid="00000000-0000-4000-8000-000000000000"):
    """The manifest of pod number `index`, status included."""
    workload, chance = _workload(index % WORKLOADS), random.Random(f"pod {index}")
    node = chance.randrange(NODES)
    token_volume = f"kube-api-access-{''.join(chance.choices(_SUFFIX_LETTERS, k=5))}"
    mounts = [
        {"name": "config", "mountPath": f"/etc/{workload.app}", "readOnly": True},
        {"name": "scratch", "mountPath": "/tmp"},
        {"name": token_volume, "mountPath": _TOKEN_MOUNT, "readOnly": True},
    ]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": workload.replica_set}
    owner |= {"uid": owner_uid, "controller": True, "blockOwnerDeletion": True}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": f"{workload.replica_set}-{_suffix(index)}",
            "generateName": f"{workload.replica_set}-",
            "namespace": workload.namespace,
            "labels": dict(workload.labels),
            "annotations": dict(workload.annotations),
            "ownerReferences": [owner],
        },
        "spec": {
            "containers": [workload.container | {"volumeMounts": mounts}],
            "nodeName": f"node-{node:03}",
            "serviceAccountName": workload.app,
            "securityContext": {"runAsNonRoot": True, "runAsUser": 10001, "fsGroup": 10001},
            "tolerations": [
                {"key": "dedicated", "value": workload.namespace, "effect": "NoSchedule"}
            ],
            "volumes": [
                {"name": "config", "configMap": {"name": f"{workload.app}-config"}},
                {"name": "scratch", "emptyDir": {"sizeLimit": "1Gi"}},
                {"name": token_volume, "projected": {"sources": _token_sources()}},
            ],
        },
        "status": _status(index, workload, node=node, mounts=mounts, chance=chance),
    }


async def load(client, count, start=0):
    """Creates pods `start` to `start + count - 1`, with their namespaces and ReplicaSets."""
    indexes = range(start, start + count)
    workloads = {index % WORKLOADS: _workload(index % WORKLOADS) for index in indexes[:WORKLOADS]}
    for name in {workload.namespace for workload in workloads.values()}:
        await samples.create(client, samples.namespace(name))
    owners = {}

    async def create_owner(number):
        owners[number] = await _replica_set(client, workloads[number])

    async def create_pod(index):
        await _create(client, pod(index, owner_uid=owners[index % WORKLOADS]))

    await _in_parallel(create_owner, workloads)
    await _in_parallel(create_pod, indexes)


async def _in_parallel(write, items):
    remaining = iter(items)

    async def writer():
        for item in remaining:
            await write(item)

    async with asyncio.TaskGroup() as group:
        for _ in range(_WRITERS):
            group.create_task(writer())


async def _create(client, manifest):
    meta, status = manifest["metadata"], manifest.pop("status")
    path = f"/api/v1/namespaces/{meta['namespace']}/pods"
    options = {"accept": PROTOBUF, "timeout": 120}
    # Strict validation would have the server parse each body twice.
    creator = {"fieldManager": "kube-controller-manager", "fieldValidation": "Ignore"}
    await client.request("POST", path, params=creator, body=manifest, **options)
    # A PUT costs the server less than a PATCH, and a status write may leave out the spec.
    await client.request(
        "PUT",
        f"{path}/{meta['name']}/status",
        params=creator | {"fieldManager": "kubelet"},
        body={"apiVersion": "v1", "kind": "Pod", "metadata": meta, "status": status},
        **options,
    )


async def _replica_set(client, workload):
    """Returns its UID. The garbage collector would delete a pod whose owner does not exist."""
    path = f"/apis/apps/v1/namespaces/{workload.namespace}/replicasets"
    container = {key: workload.container[key] for key in ("name", "image")}
    template = {"metadata": {"labels": workload.labels}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": workload.labels}, "template": template}
    try:
        body = {"metadata": {"name": workload.replica_set}, "spec": spec}
        stored = await client.request("POST", path, body=body)
    except ApiError as error:
        if error.code != HTTPStatus.CONFLICT:
            raise
        stored = await client.request("GET", f"{path}/{workload.replica_set}")
    return json.loads(stored)["metadata"]["uid"]


@cache
def _workload(number):
    chance = random.Random(f"workload {number}")
    product, component = chance.choice(_PRODUCTS), chance.choice(_COMPONENTS)
    app, namespace = f"{product}-{component}-{number}", f"team-{number % NAMESPACES:02}"
    version = f"{chance.randint(1, 6)}.{chance.randrange(30)}.{chance.randrange(10)}"
    template_hash = "".join(chance.choices(_SUFFIX_LETTERS, k=10))
    repository = f"registry.example/{namespace}/{app}"
    return _Workload(
        app=app,
        namespace=namespace,
        replica_set=f"{app}-{template_hash}",
        labels={
            "app": app,
            "app.kubernetes.io/component": component,
            "app.kubernetes.io/part-of": product,
            "app.kubernetes.io/version": version,
            "app.kubernetes.io/managed-by": "Helm",
            "pod-template-hash": template_hash,
        },
        annotations={
            "checksum/config": chance.randbytes(32).hex(),
            "kubectl.kubernetes.io/restartedAt": _moment(chance),
            "prometheus.io/scrape": "true",
            "prometheus.io/port": "9090",
        },
        container=_container(app, namespace, image=f"{repository}:{version}", chance=chance),
        image_id=f"{repository}@sha256:{chance.randbytes(32).hex()}",
    )


def _container(app, namespace, *, image, chance):
    def probe(path, delay):
        return {"httpGet": {"path": path, "port": "http"}, "initialDelaySeconds": delay}

    settings = chance.sample(_SETTINGS.split(), chance.randint(6, 14))
    env = [
        {"name": name, "value": f"https://{name.split('_')[0].lower()}.{namespace}.example/{app}"}
        for name in settings
    ]
    env += [
        {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        {"name": "API_KEY", "valueFrom": {"secretKeyRef": {"name": app, "key": "api-key"}}},
    ]
    memory = f"{chance.choice((128, 256, 512, 768))}Mi"
    return {
        "name": "app",
        "image": image,
        "args": ["serve", f"--config=/etc/{app}/config.yaml", "--log-format=json"],
        "env": env,
        "ports": [
            {"name": "http", "containerPort": 8080},
            {"name": "metrics", "containerPort": 9090},
        ],
        "resources": {
            "requests": {"cpu": f"{chance.choice((50, 100, 250, 500))}m", "memory": memory},
            "limits": {"memory": memory},
        },
        "livenessProbe": probe("/healthz", 15),
        "readinessProbe": probe("/readyz", 5),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }


def _token_sources():
    namespace = {"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}
    return [
        {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [namespace]}},
    ]


def _status(index, workload, *, node, mounts, chance):
    started = _moment(chance)
    pod_ip = f"10.{1 + index // 62500}.{index // 250 % 250}.{1 + index % 250}"
    host_ip = f"198.18.{node // 250}.{1 + node % 250}"
    resources = workload.container["resources"]
    stages = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")
    container = {
        "name": "app",
        "image": workload.container["image"],
        "imageID": workload.image_id,
        "containerID": f"containerd://{chance.randbytes(32).hex()}",
        "ready": True,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": started}},
        "allocatedResources": resources["requests"],
        "resources": resources,
        "user": {"linux": {"uid": 10001, "gid": 10001, "supplementalGroups": [10001]}},
        "volumeMounts": [
            mount | {"recursiveReadOnly": "Disabled"} if "readOnly" in mount else mount
            for mount in mounts
        ],
    }
    return {
        "phase": "Running",
        "qosClass": "Burstable",
        "startTime": started,
        "hostIP": host_ip,
        "hostIPs": [{"ip": host_ip}],
        "podIP": pod_ip,
        "podIPs": [{"ip": pod_ip}],
        "conditions": [
            {"type": stage, "status": "True", "lastTransitionTime": started}
            for stage in (*stages, "PodScheduled")
        ],
        "containerStatuses": [container],
    }


def _suffix(index):
    """Five letters that look random, but that no two indexes share."""
    base = len(_SUFFIX_LETTERS)
    scrambled = index * 7_368_787 % base**5
    return "".join(_SUFFIX_LETTERS[scrambled // base**place % base] for place in range(5))


def _moment(chance):
    day, hour, minute = chance.randint(1, 28), chance.randrange(24), chance.randrange(60)
    return f"2025-11-{day:02}T{hour:02}:{minute:02}:00Z"
