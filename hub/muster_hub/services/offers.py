"""One member's export of one service, read from its reported objects. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address

from muster_hub.inventory.exports import Holdings
from muster_kube.syntax.names import check_label
from muster_proto import objects_pb2 as objects
from muster_proto.health import is_ready_endpoint
from muster_proto.kinds import text_of
from muster_proto.services import HIDDEN, IMPORTED_NAME_LABEL, why_not_exportable
from muster_proto.services_pb2 import Port, Service, Slice

_ANNOTATION_BYTES = 256 * 1024
_VERSIONS = {"IPv4": 4, "IPv6": 6}


@dataclass(frozen=True)
class Backends:
    """One EndpointSlice, with only the endpoints that another cluster could reach."""

    slice: Slice
    """Without its endpoints, so that renaming a port copies none of them."""
    endpoints: bytes
    """A Slice that has nothing else."""
    count: int
    ready: int


@dataclass(frozen=True, kw_only=True)
class Offer:
    member: str
    uid: str
    created: int
    service: Service
    """As it would be if nobody else exported it."""
    backends: dict[bytes, Backends]
    """By the bytes that were reported."""

    @property
    def ready(self) -> int:
        return self._most("ready")

    @property
    def endpoints(self) -> int:
        return self._most("count")

    def _most(self, figure: str) -> int:
        """A dual-stack pod is in a slice of each family, and counts once."""
        slices = self.backends.values()
        return max(
            sum(getattr(each, figure) for each in slices if each.slice.address_type == family)
            for family in _VERSIONS
        )


def offer_of(member: str, holdings: Holdings, before: Offer | None) -> Offer | None:
    """`None` if the export is not valid. Slices that `before` has read are not read again."""
    if holdings.service is None:
        return None
    export = objects.ServiceExport.FromString(holdings.export)
    service = objects.Service.FromString(holdings.service)
    hidden = any(c.type == "Valid" and c.reason == HIDDEN for c in export.status.conditions)
    if hidden or export.metadata.HasField("deletion_timestamp") or why_not_exportable(service):
        return None
    known = before.backends if before else {}
    read = ((data, known.get(data) or _backends(member, data)) for data in holdings.slices)
    return Offer(
        member=member,
        uid=text_of(export.metadata.uid),
        created=export.metadata.creation_timestamp.seconds,
        service=_service(export, service.spec),
        backends={data: backends for data, backends in read if backends},
    )


def _service(export: objects.ServiceExport, spec: objects.ServiceSpec) -> Service:
    labels, annotations = map(
        _texts, (export.spec.exported_labels, export.spec.exported_annotations)
    )
    # An API server would refuse the whole import for any of these.
    invalid = [key for key, value in labels.items() if not _is_label(key, value)]
    too_large = sum(len((k + v).encode()) for k, v in annotations.items()) > _ANNOTATION_BYTES
    unfit = [key for key in annotations if too_large or not _is_label(key, "")]
    left_out = min(invalid + unfit, default="")[:100]
    return Service(
        warning=left_out and f"Exported metadata that is not valid is left out: {left_out!r}.",
        namespace=export.metadata.namespace,
        name=export.metadata.name,
        headless=spec.cluster_ip == "None",
        ports=map(_port, spec.ports),
        ip_families=[family for family in _VERSIONS if family in spec.ip_families],
        session_affinity=text_of(spec.session_affinity) or "None",
        affinity_seconds=spec.session_affinity_config.client_ip.timeout_seconds,
        internal_traffic_policy=text_of(spec.internal_traffic_policy),
        traffic_distribution=text_of(spec.traffic_distribution),
        labels={key: labels[key] for key in labels.keys() - invalid},
        annotations={key: annotations[key] for key in annotations.keys() - unfit},
    )


def _is_label(key: str, value: str) -> bool:
    try:
        check_label(key, value)
    except ValueError:
        return False
    return True


def _texts(entries: Mapping[str, str]) -> dict[str, str]:
    return {key: text_of(entries[key]) for key in entries if isinstance(key, str)}


def _port(port: objects.ServicePort | objects.EndpointSlice.Port) -> Port:
    return Port(
        name=text_of(port.name),
        protocol=text_of(port.protocol) or "TCP",
        port=port.port,
        app_protocol=text_of(port.app_protocol),
    )


def _backends(member: str, data: bytes) -> Backends | None:
    source = objects.EndpointSlice.FromString(data)
    version = _VERSIONS.get(source.address_type)
    if version is None or IMPORTED_NAME_LABEL in source.metadata.labels:
        return None
    kept = Slice()
    for each in source.endpoints:
        if addresses := [text for text in each.addresses if _is_routable(text, version)]:
            conditions, ready = each.conditions, is_ready_endpoint(each)
            kept.endpoints.add(
                addresses=addresses,
                ready=ready,
                serving=conditions.serving if conditions.HasField("serving") else ready,
                terminating=conditions.terminating,
                hostname=text_of(each.hostname),
                node_name=text_of(each.node_name),
                zone=text_of(each.zone),
            )
    if not kept.endpoints:
        return None
    head = Slice(
        member=member,
        name=source.metadata.name,
        address_type=source.address_type,
        ports=map(_port, source.ports),
    )
    ready_count = sum(each.ready for each in kept.endpoints)
    return Backends(head, kept.SerializeToString(), len(kept.endpoints), ready_count)


def _is_routable(text: str | bytes, version: int) -> bool:
    """On an importer, a loopback or link-local address would be the node itself, or its cloud."""
    try:
        address = ip_address(text_of(text))
    except ValueError:
        return False
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address.scope_id):
        return False
    local = address.is_loopback or address.is_link_local or address.is_unspecified
    return address.version == version and not (local or address.is_multicast)
