"""kubectl's columns for each kind, from NAME on.

Any string field may turn out to be bytes, so each passes through `printable` before it is joined.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from muster_cli.output.text import SAMPLE_SIZE, age, pairs, printable, sampled
from muster_proto import kinds
from muster_proto import objects_pb2 as objects
from muster_proto.kinds import Kind, Reported
from muster_proto.pod_status import summarize

M = TypeVar("M", bound=Reported)
_Workload = objects.Deployment | objects.StatefulSet | objects.DaemonSet

_NONE = "<none>"
_UNKNOWN = "<unknown>"
_UNSET = "<unset>"
_ROLE_PREFIX = "node-role.kubernetes.io/"
_ROLE_LABEL = "kubernetes.io/role"


def headers(kind: Kind[Reported], wide: bool) -> tuple[str, ...]:
    columns = _COLUMNS.get(kind.id, _OTHER)
    return ("NAME", *columns.headers, *(columns.wide_headers if wide else ()))


def row(kind: Kind[M], obj: M, now: float, wide: bool) -> list[str]:
    columns = _COLUMNS.get(kind.id, _OTHER)
    cells = [printable(obj.metadata.name), *columns.cells(obj, now)]
    return cells + columns.wide_cells(obj) if wide else cells


def _pod(pod: objects.Pod, now: float) -> list[str]:
    summary = summarize(pod)
    restarts = str(summary.restarts)
    if summary.restarts and summary.last_restart:
        restarts += f" ({age(now - summary.last_restart)} ago)"
    ready = f"{summary.ready}/{summary.containers}"
    return [ready, printable(summary.status), restarts, _age(pod, now)]


def _pod_wide(pod: objects.Pod) -> list[str]:
    spec, status = pod.spec, pod.status
    readiness = _NONE
    if gates := spec.readiness_gates:
        # Reversed, so that the first condition of each type wins.
        conditions = {c.type: c.status for c in reversed(status.conditions)}
        passed = sum(conditions.get(gate.condition_type) == "True" for gate in gates)
        readiness = f"{passed}/{len(gates)}"
    return [
        _first([address.ip for address in status.pod_ips[:1]]),
        printable(spec.node_name) or _NONE,
        printable(status.nominated_node_name) or _NONE,
        readiness,
    ]


def _service(service: objects.Service, now: float) -> list[str]:
    spec = service.spec
    return [
        printable(spec.type),
        _first(spec.cluster_ips),
        _external_addresses(service),
        _joined(map(_service_port, spec.ports)) or _NONE,
        _age(service, now),
    ]


def _service_wide(service: objects.Service) -> list[str]:
    return [_joined(pairs(service.spec.selector)) or _NONE]


def _service_port(port: objects.ServicePort) -> str:
    node_port = f":{port.node_port}" if port.node_port > 0 else ""
    return f"{port.port}{node_port}/{printable(port.protocol)}"


def _external_addresses(service: objects.Service) -> str:
    spec = service.spec
    match spec.type:
        case "ClusterIP" | "NodePort":
            return _joined(spec.external_ips) or _NONE
        case "LoadBalancer":
            ingress = {printable(i.ip or i.hostname) for i in service.status.load_balancer.ingress}
            return _joined([*sorted(ingress - {""}), *spec.external_ips]) or "<pending>"
        case "ExternalName":
            return printable(spec.external_name)
        case _:
            return _UNKNOWN


def _endpoints(endpoints: objects.Endpoints, now: float) -> list[str]:
    sample: list[str] = []
    total = 0
    for subset in endpoints.subsets:
        ips = [printable(address.ip) for address in subset.addresses[:SAMPLE_SIZE]]
        ports = subset.ports[:SAMPLE_SIZE]
        sample += [_host_port(ip, port.port) for port in ports for ip in ips] if ports else ips
        total += len(subset.addresses) * max(len(subset.ports), 1)
    # kubectl leaves the cell blank when there are addresses but none is ready.
    return [sampled(sample, total) if endpoints.subsets else _NONE, _age(endpoints, now)]


def _host_port(ip: str, port: int) -> str:
    return f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"


def _endpoint_slice(endpoint_slice: objects.EndpointSlice, now: float) -> list[str]:
    ports = [_slice_port(port) for port in endpoint_slice.ports]
    addresses = [address for e in endpoint_slice.endpoints for address in e.addresses]
    return [
        printable(endpoint_slice.address_type),
        sampled(ports, len(ports)) or _UNSET,
        sampled(addresses, len(addresses)) or _UNSET,
        _age(endpoint_slice, now),
    ]


def _slice_port(port: objects.EndpointSlice.Port) -> str:
    if port.HasField("port"):
        return str(port.port)
    return port.name if port.HasField("name") else "*"


def _node(node: objects.Node, now: float) -> list[str]:
    ready = {c.type: c.status for c in node.status.conditions}.get("Ready")
    status = "Unknown" if ready is None else "Ready" if ready == "True" else "NotReady"
    if node.spec.unschedulable:
        status += ",SchedulingDisabled"
    version = printable(node.status.node_info.kubelet_version)
    return [status, _joined(_roles(node)) or _NONE, _age(node, now), version]


def _node_wide(node: objects.Node) -> list[str]:
    addresses, info = node.status.addresses, node.status.node_info
    return [
        _first([a.address for a in addresses if a.type == "InternalIP"]),
        _first([a.address for a in addresses if a.type == "ExternalIP"]),
        printable(info.os_image) or _UNKNOWN,
        printable(info.kernel_version) or _UNKNOWN,
        printable(info.container_runtime_version) or _UNKNOWN,
    ]


def _roles(node: objects.Node) -> list[str]:
    labels = node.metadata.labels
    keys = map(printable, labels)
    roles = {key.removeprefix(_ROLE_PREFIX) for key in keys if key.startswith(_ROLE_PREFIX)}
    roles.add(printable(labels.get(_ROLE_LABEL, "")))
    return sorted(roles - {""})


def _service_cidr(cidr: objects.ServiceCIDR, now: float) -> list[str]:
    return [_joined(cidr.spec.cidrs), _age(cidr, now)]


def _namespace(namespace: objects.Namespace, now: float) -> list[str]:
    return [printable(namespace.status.phase), _age(namespace, now)]


def _deployment(deployment: objects.Deployment, now: float) -> list[str]:
    status = deployment.status
    return [
        f"{status.ready_replicas}/{deployment.spec.replicas}",
        str(status.updated_replicas),
        str(status.available_replicas),
        _age(deployment, now),
    ]


def _stateful_set(stateful_set: objects.StatefulSet, now: float) -> list[str]:
    ready = f"{stateful_set.status.ready_replicas}/{stateful_set.spec.replicas}"
    return [ready, _age(stateful_set, now)]


def _daemon_set(daemon_set: objects.DaemonSet, now: float) -> list[str]:
    status = daemon_set.status
    counts = (
        status.desired_number_scheduled,
        status.current_number_scheduled,
        status.number_ready,
        status.updated_number_scheduled,
        status.number_available,
    )
    nodes = _joined(pairs(daemon_set.spec.template.spec.node_selector)) or _NONE
    return [*map(str, counts), nodes, _age(daemon_set, now)]


def _containers(workload: _Workload) -> list[str]:
    containers = workload.spec.template.spec.containers
    return [_joined(c.name for c in containers), _joined(c.image for c in containers)]


def _containers_and_selector(workload: _Workload) -> list[str]:
    selector = workload.spec.selector
    terms = [(pair.partition("=")[0], pair) for pair in pairs(selector.match_labels)]
    for each in selector.match_expressions:
        key, values = printable(each.key), _joined(sorted(map(printable, each.values)))
        wordings = {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "Exists": key}
        terms.append((key, wordings.get(each.operator, f"!{key}")))
    ordered = (term for _, term in sorted(terms, key=lambda pair: pair[0]))
    return [*_containers(workload), _joined(ordered) or _NONE]


def _service_export(export: objects.ServiceExport, now: float) -> list[str]:
    conditions = {c.type: c for c in export.status.conditions}

    def cell(type_: str, fine: str) -> str:
        if (found := conditions.get(type_)) is None:
            return _UNKNOWN
        reason = printable(found.reason) if found.status != fine else ""
        return printable(found.status) + (reason and f"({reason})")

    verdicts = cell("Valid", "True"), cell("Ready", "True"), cell("Conflict", "False")
    return [*verdicts, _age(export, now)]


def _other(other: objects.Other, now: float) -> list[str]:
    conditions = (f"{printable(c.type)}={printable(c.status)}" for c in other.status.conditions)
    return [_joined(conditions) or _NONE, _age(other, now)]


def _age(obj: Reported, now: float) -> str:
    created = obj.metadata.creation_timestamp.seconds
    return age(now - created) if created else _UNKNOWN


def _first(items: Sequence[str]) -> str:
    return printable(items[0]) if items else _NONE


def _joined(items: Iterable[str]) -> str:
    return ",".join(map(printable, items))


@dataclass(frozen=True)
class _Columns(Generic[M]):
    headers: tuple[str, ...]
    cells: Callable[[M, float], list[str]]
    wide_headers: tuple[str, ...] = ()
    wide_cells: Callable[[M], list[str]] = lambda _: []


_COLUMNS: dict[str, _Columns[Any]] = {
    kinds.PODS.id: _Columns(
        ("READY", "STATUS", "RESTARTS", "AGE"),
        _pod,
        ("IP", "NODE", "NOMINATED NODE", "READINESS GATES"),
        _pod_wide,
    ),
    kinds.SERVICES.id: _Columns(
        ("TYPE", "CLUSTER-IP", "EXTERNAL-IP", "PORT(S)", "AGE"),
        _service,
        ("SELECTOR",),
        _service_wide,
    ),
    kinds.ENDPOINTS.id: _Columns(("ENDPOINTS", "AGE"), _endpoints),
    kinds.ENDPOINT_SLICES.id: _Columns(
        ("ADDRESSTYPE", "PORTS", "ENDPOINTS", "AGE"), _endpoint_slice
    ),
    kinds.SERVICE_EXPORTS.id: _Columns(("VALID", "READY", "CONFLICT", "AGE"), _service_export),
    kinds.NODES.id: _Columns(
        ("STATUS", "ROLES", "AGE", "VERSION"),
        _node,
        ("INTERNAL-IP", "EXTERNAL-IP", "OS-IMAGE", "KERNEL-VERSION", "CONTAINER-RUNTIME"),
        _node_wide,
    ),
    kinds.SERVICE_CIDRS.id: _Columns(("CIDRS", "AGE"), _service_cidr),
    kinds.NAMESPACES.id: _Columns(("STATUS", "AGE"), _namespace),
    kinds.DEPLOYMENTS.id: _Columns(
        ("READY", "UP-TO-DATE", "AVAILABLE", "AGE"),
        _deployment,
        ("CONTAINERS", "IMAGES", "SELECTOR"),
        _containers_and_selector,
    ),
    kinds.STATEFUL_SETS.id: _Columns(
        ("READY", "AGE"), _stateful_set, ("CONTAINERS", "IMAGES"), _containers
    ),
    kinds.DAEMON_SETS.id: _Columns(
        ("DESIRED", "CURRENT", "READY", "UP-TO-DATE", "AVAILABLE", "NODE SELECTOR", "AGE"),
        _daemon_set,
        ("CONTAINERS", "IMAGES", "SELECTOR"),
        _containers_and_selector,
    ),
}
_OTHER: _Columns[Any] = _Columns(("CONDITIONS", "AGE"), _other)
