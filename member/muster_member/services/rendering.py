"""The objects of one import. No I/O.

A derived name ends in a hash of all that it stands for, so it is valid and unique however long or
alike the names behind it are.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from muster_kube.conditions import Condition
from muster_kube.resource import Resource
from muster_member.delivery.applier import Wanted
from muster_member.delivery.sightings import Place
from muster_member.services.api import IMPORT, SERVICE, SLICE
from muster_proto.kinds import split_key
from muster_proto.services import IMPORTED_NAME_LABEL, SERVICE_NAME_LABEL, SOURCE_LABEL
from muster_proto.services_pb2 import Port, Service, Slice

MANAGED_BY = "muster.dev"

_BY_ZONE = ("PreferClose", "PreferSameZone", "PreferSameNode")


def place_of(resource: Resource, namespace: str, name: str) -> Place:
    return Place(
        api_version=resource.api_version,
        kind=resource.kind,
        plural=resource.plural,
        namespace=namespace,
        name=name,
    )


def import_place(key: str) -> Place:
    return place_of(IMPORT, *split_key(key))


def derived_place(key: str) -> Place:
    namespace, name = split_key(key)
    return place_of(SERVICE, namespace, _derived_name("derived", name))


def derived_service(key: str, service: Service) -> Wanted:
    """It has no selector, so kube-proxy routes it to the imported slices alone."""
    single = len(service.ip_families) == 1
    spec = _policies(service) | {
        "type": "ClusterIP",
        "ports": _ports(service.ports, unnamed=name_for_unnamed(service)),
        "ipFamilyPolicy": "SingleStack" if single else "PreferDualStack",
        "ipFamilies": list(service.ip_families) if single else None,
    }
    labels = {IMPORTED_NAME_LABEL: service.name}
    place = derived_place(key)
    return Wanted(place, _manifest(place, {"labels": labels}, spec=_set(spec)))


def service_import(
    key: str, service: Service, ips: Sequence[str], conditions: Sequence[Condition]
) -> Wanted:
    spec = _policies(service) | {
        "type": "Headless" if service.headless else "ClusterSetIP",
        "ips": list(ips),
        "ipFamilies": list(map(family_of, ips) if ips else service.ip_families),
    }
    meta = {"labels": _theirs(service.labels), "annotations": _theirs(service.annotations)}
    clusters = [{"cluster": member} for member in sorted(each.member for each in service.exports)]
    return Wanted(
        place := import_place(key),
        _manifest(place, meta, spec=_set(spec) | {"ports": _ports(service.ports)}),
        msgspec.json.encode({"clusters": clusters, "conditions": conditions}),
    )


@dataclass(frozen=True, kw_only=True)
class Binding:
    """What a slice takes from the import as it stands on this cluster."""

    key: str
    member: str
    import_uid: str
    is_headless: bool
    by_zone: bool
    unnamed: str
    port_names: Mapping[tuple[str, str], str] | None = None
    """For slices that were named for other ports than the import's."""

    def endpoint_slice(self, source: Slice) -> Wanted:
        namespace, name = split_key(self.key)
        routing = {SERVICE_NAME_LABEL: derived_place(self.key).name}
        labels = {
            IMPORTED_NAME_LABEL: name,
            SOURCE_LABEL: source.member,
            "endpointslice.kubernetes.io/managed-by": MANAGED_BY,
            **({"service.kubernetes.io/headless": ""} if self.is_headless else routing),
        }
        owner = {"apiVersion": IMPORT.api_version, "kind": IMPORT.kind, "name": name}
        meta = {"labels": labels, "ownerReferences": [owner | {"uid": self.import_uid}]}
        identity = source.member, source.name, source.address_type
        place = place_of(SLICE, namespace, _derived_name("imported", name, *identity))
        is_own = source.member == self.member
        manifest = _manifest(
            place,
            meta,
            addressType=source.address_type,
            ports=_ports(self._renamed(source.ports), unnamed=self.unnamed),
            endpoints=[self._endpoint(each, is_own=is_own) for each in source.endpoints],
        )
        return Wanted(place, manifest)

    def _renamed(self, ports: Iterable[Port]) -> Iterator[Port]:
        for port in ports:
            names = self.port_names
            if (
                name := port.name if names is None else names.get((port.name, port.protocol))
            ) is not None:
                yield Port(
                    name=name,
                    protocol=port.protocol,
                    port=port.port,
                    app_protocol=port.app_protocol,
                )

    def _endpoint(self, source: Slice.Endpoint, *, is_own: bool) -> dict[str, object]:
        conditions = {
            "ready": source.ready,
            "serving": source.serving,
            "terminating": source.terminating,
        }
        fields = {
            "addresses": source.addresses[:],
            "conditions": conditions,
            "hostname": source.hostname,
            # A node of the same name here would take another cluster's pod for its own.
            "nodeName": is_own and source.node_name,
            "zone": source.zone,
            "hints": self.by_zone and source.zone and {"forZones": [{"name": source.zone}]},
        }
        return _set(fields)


def prefers_zone(traffic_distribution: str) -> bool:
    return traffic_distribution in _BY_ZONE


def name_for_unnamed(service: Service) -> str:
    """A Service with several ports must name each, and a union may have one without a name."""
    names = {port.name for port in service.ports}
    if service.headless or "" not in names or len(names) == 1:
        return ""
    return next(name for n in range(len(names)) if (name := f"unnamed-{n}") not in names)


def family_of(ip: str) -> str:
    return "IPv6" if ":" in ip else "IPv4"


def _derived_name(prefix: str, service: str, *rest: str) -> str:
    digest = hashlib.sha256("/".join((service, *rest)).encode()).hexdigest()
    return f"{prefix}-{service[:32]}-{digest[:20]}"


def _policies(service: Service) -> dict[str, object]:
    seconds = service.affinity_seconds
    return {
        "sessionAffinity": service.session_affinity,
        "sessionAffinityConfig": seconds and {"clientIP": {"timeoutSeconds": seconds}},
        "internalTrafficPolicy": service.internal_traffic_policy,
        "trafficDistribution": service.traffic_distribution,
    }


def _ports(ports: Iterable[Port], *, unnamed: str = "") -> list[dict[str, object]]:
    return [
        _set(
            {
                "name": port.name or unnamed,
                "protocol": port.protocol,
                "port": port.port,
                "appProtocol": port.app_protocol,
            }
        )
        for port in ports
    ]


def _theirs(exported: Mapping[str, str]) -> dict[str, str]:
    """Muster's own keys would let an exporter steer what this agent does."""
    return {key: exported[key] for key in sorted(exported) if not key.startswith("muster.dev/")}


def _set(fields: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in fields.items() if value}


def _manifest(place: Place, meta: Mapping[str, object], **body: object) -> bytes:
    head = {"apiVersion": place.api_version, "kind": place.kind}
    return msgspec.json.encode(head | {"metadata": {"name": place.name, **_set(meta)}, **body})
