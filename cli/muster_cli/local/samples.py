"""A small, believable cluster for the demo, with the status that kubelets would have written."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, Literal, NamedTuple

from muster_kube.client import Client
from muster_kube.errors import ApiError
from muster_kube.resource import Manifest, Resource
from muster_proto.kinds import SERVICE_EXPORTS

State = Literal["Running", "CrashLoopBackOff", "Pending"]

EXPORTED = ("web", "shop")

_NODES = 3
_PORT = 8080


class _Sample(NamedTuple):
    namespace: str
    app: str
    image: str
    replicas: tuple[State, ...]


_SAMPLES = (
    _Sample("shop", "web", "shop/web:2.4.1", ("Running", "Running", "Running")),
    _Sample("shop", "cart", "shop/cart:1.9.0", ("Running", "Running")),
    _Sample("shop", "checkout", "shop/checkout:3.0.2", ("Running", "CrashLoopBackOff")),
    _Sample("data", "postgres", "data/postgres:17.2", ("Running",)),
    _Sample("data", "cache", "data/cache:8.0.1", ("Running", "Pending")),
)


async def populate(client: Client, index: int) -> None:
    """Can be run again. Clusters with different indexes (0 to 95) share no address."""
    for name in dict.fromkeys(sample.namespace for sample in _SAMPLES):
        await create(client, namespace(name))
    manifests = [
        node(
            f"node-{number}",
            address=f"198.18.{index}.{10 + number}",
            pod_cidr=f"10.{index}.{number}.0/24",
        )
        for number in range(1, _NODES + 1)
    ]
    await asyncio.gather(*(create(client, manifest) for manifest in manifests))

    manifests = [service(sample.app, sample.namespace) for sample in _SAMPLES]
    replicas = [(sample, *each) for sample in _SAMPLES for each in enumerate(sample.replicas)]
    for position, (sample, ordinal, state) in enumerate(replicas):
        number = position % _NODES + 1
        manifests.append(
            pod(
                f"{sample.app}-{ordinal}",
                sample.namespace,
                labels={"app": sample.app},
                image=f"registry.example/{sample.image}",
                state=state,
                node=f"node-{number}",
                ip=f"10.{index}.{number}.{10 + position}",
            )
        )
    await asyncio.gather(*(create(client, manifest) for manifest in manifests))


async def create(client: Client, manifest: Manifest) -> None:
    """Creates the object unless it exists. Then writes its status, which creating ignores."""
    resource, meta = Resource.of(manifest), manifest["metadata"]
    within = meta.get("namespace", "")
    try:
        await client.request("POST", resource.path(within), body=manifest)
    except ApiError as error:
        if error.code != HTTPStatus.CONFLICT:
            raise
    if "status" in manifest:
        await client.request(
            "PATCH",
            resource.path(within, meta["name"], "status"),
            body={"status": manifest["status"]},
            content_type="application/merge-patch+json",
        )


def namespace(name: str) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def node(
    name: str, *, address: str = "198.18.0.11", pod_cidr: str = "10.0.1.0/24"
) -> dict[str, Any]:
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "node-role.kubernetes.io/worker": "",
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"podCIDR": pod_cidr, "podCIDRs": [pod_cidr]},
        "status": {
            "capacity": {"cpu": "4", "memory": "16Gi", "pods": "110"},
            "allocatable": {"cpu": "3920m", "memory": "15Gi", "pods": "110"},
            "addresses": [
                {"type": "InternalIP", "address": address},
                {"type": "Hostname", "address": name},
            ],
            "conditions": [
                _condition("MemoryPressure", False, reason="KubeletHasSufficientMemory"),
                _condition("DiskPressure", False, reason="KubeletHasNoDiskPressure"),
                _condition("Ready", True, reason="KubeletReady"),
            ],
            "nodeInfo": {
                "kubeletVersion": "v1.34.3",
                "containerRuntimeVersion": "containerd://2.1.4",
                "osImage": "Debian GNU/Linux 13 (trixie)",
                "kernelVersion": "6.12.48",
                "operatingSystem": "linux",
                "architecture": "amd64",
            },
        },
    }


def service(
    name: str,
    namespace: str = "default",
    *,
    selector: Mapping[str, str] | None = None,
    port: int = 80,
) -> dict[str, Any]:
    """Selects the pods labelled `app=<name>`, unless given another selector."""
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": namespace, "labels": {"app": name}},
        "spec": {
            "selector": {"app": name} if selector is None else dict(selector),
            "ports": [{"name": "http", "port": port, "targetPort": _PORT}],
        },
    }


def service_export(name: str, namespace: str = "default") -> dict[str, Any]:
    return {
        "apiVersion": SERVICE_EXPORTS.api_version,
        "kind": SERVICE_EXPORTS.name,
        "metadata": {"name": name, "namespace": namespace},
    }


def pod(
    name: str,
    namespace: str = "default",
    *,
    labels: Mapping[str, str] | None = None,
    image: str = "registry.example/app:1.0.0",
    state: State = "Running",
    node: str = "node-1",
    ip: str = "10.0.1.10",
) -> dict[str, Any]:
    """A Pending pod has not been scheduled, so it gets neither `node` nor `ip`."""
    container = {
        "name": "app",
        "image": image,
        "ports": [{"name": "http", "containerPort": _PORT}],
        "resources": {"requests": {"cpu": "250m", "memory": "256Mi"}},
    }
    # Only a kubelet ends a grace period, so with one a deleted pod would stay for ever.
    spec: dict[str, Any] = {"containers": [container], "terminationGracePeriodSeconds": 0}
    if state == "Pending":
        unscheduled = _condition("PodScheduled", False, reason="Unschedulable")
        status: dict[str, Any] = {"phase": "Pending", "conditions": [unscheduled]}
    else:
        spec["nodeName"] = node
        status = _started(image=image, ip=ip, ready=state == "Running")
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": dict(labels or {})},
        "spec": spec,
        "status": status,
    }


def _started(*, image: str, ip: str, ready: bool) -> dict[str, Any]:
    container: dict[str, Any] = {"name": "app", "image": image, "ready": ready, "started": ready}
    if ready:
        container |= {"restartCount": 0, "state": {"running": {"startedAt": _now()}}}
    else:
        container |= {
            "restartCount": 7,
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": 1, "reason": "Error", "finishedAt": _now()}},
        }
    return {
        "phase": "Running",
        "podIP": ip,
        "podIPs": [{"ip": ip}],
        "startTime": _now(),
        "containerStatuses": [container],
        "conditions": [
            _condition("PodScheduled", True),
            _condition("Initialized", True),
            _condition("ContainersReady", ready, reason="" if ready else "ContainersNotReady"),
            _condition("Ready", ready, reason="" if ready else "ContainersNotReady"),
        ],
    }


def _condition(kind: str, holds: bool, *, reason: str = "") -> dict[str, str]:
    return {"type": kind, "status": str(holds), "reason": reason, "lastTransitionTime": _now()}


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
