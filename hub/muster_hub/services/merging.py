"""Makes one service of its exports. No I/O, and the order of the offers does not matter."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy

from muster_hub.services.offers import Offer
from muster_hub.wording import some
from muster_proto.services import port_names
from muster_proto.services_pb2 import Service

_NAMED_IN_A_MESSAGE = 5


def _ports(service: Service) -> object:
    return sorted(port.SerializeToString() for port in service.ports)


# By the reason that a difference is given: what a message calls it, and its value.
_PROPERTIES: dict[str, tuple[str, Callable[[Service], object]]] = {
    "PortConflict": ("ports", _ports),
    "TypeConflict": ("type", lambda each: each.headless),
    "SessionAffinityConflict": ("sessionAffinity", lambda each: each.session_affinity),
    "SessionAffinityConfigConflict": ("sessionAffinityConfig", lambda each: each.affinity_seconds),
    "LabelsConflict": ("exportedLabels", lambda each: dict(each.labels)),
    "AnnotationsConflict": ("exportedAnnotations", lambda each: dict(each.annotations)),
    "InternalTrafficPolicyConflict": (
        "internalTrafficPolicy",
        lambda each: each.internal_traffic_policy,
    ),
    "TrafficDistributionConflict": ("trafficDistribution", lambda each: each.traffic_distribution),
    "IPFamilyConflict": ("ipFamilies", lambda each: list(each.ip_families)),
}


def by_age(offers: Iterable[Offer]) -> list[Offer]:
    return sorted(offers, key=lambda offer: (offer.created, offer.member))


def merge(offers: Sequence[Offer]) -> Service:
    """`offers` are by age."""
    service = copy(offers[0].service)
    for offer in offers:
        service.exports.add(member=offer.member, uid=offer.uid)
    names, numbers = set[str](), set[tuple[int, str]]()
    del service.ports[:]
    for port in (port for offer in offers for port in offer.service.ports):
        if port.name not in names and (port.port, port.protocol) not in numbers:
            names.add(port.name)
            numbers.add((port.port, port.protocol))
            service.ports.append(port)
    service.ip_families[:] = sorted({f for offer in offers for f in offer.service.ip_families})

    reasons, findings = [], []
    for reason, (name, value) in _PROPERTIES.items():
        oldest = value(offers[0].service)
        if others := [offer.member for offer in offers[1:] if value(offer.service) != oldest]:
            reasons.append(reason)
            findings.append(f"{name} ({some(others, at_most=_NAMED_IN_A_MESSAGE)})")
    if reasons:
        service.conflict_reason = ",".join(reasons)
        service.conflict_message = (
            f"Exports differ from the oldest, in {offers[0].member}: {'; '.join(findings)}. "
            "Ports and IP families are combined where they can be, and otherwise the oldest wins."
        )
    return service


def slices_of(offer: Offer, service: Service) -> Iterator[bytes]:
    """Each is a Slice, with its ports under the names that `service` has for them."""
    names = port_names(offer.service.ports, service.ports)
    for backends in offer.backends.values():
        head = copy(backends.slice)
        del head.ports[:]
        for port in backends.slice.ports:
            if (name := names.get((port.name, port.protocol))) is not None:
                head.ports.append(port)
                head.ports[-1].name = name
        yield head.SerializeToString() + backends.endpoints  # Protobuf reads that as one message.
