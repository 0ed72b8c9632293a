"""What the hub makes of exports, and the agent of an import."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muster_hub.inventory.exports import Holdings
from muster_hub.services.imports import Contact, merged_from, order_for
from muster_hub.services.offers import offer_of
from muster_member.delivery.stream import whole
from muster_member.services import rendering
from muster_proto import objects_pb2 as objects
from muster_proto.limits import MESSAGE_BYTES
from muster_proto.services import IMPORTED_NAME_LABEL, port_names, slice_digest
from muster_proto.services_pb2 import Slice

KEY = "shop/web"
seeded = settings(derandomize=True, max_examples=200, deadline=None)


def offer(member, *, created=1, ports=(("http", 80),), slices=(["10.0.0.1"],), labels=None):
    meta = {"name": "web", "namespace": "shop", "creation_timestamp": {"seconds": created}}
    listed = [{"name": name, "port": port, "protocol": "TCP"} for name, port in ports]
    service = objects.Service(metadata=meta, spec={"ports": listed, "ip_families": ["IPv4"]})
    encoded = [
        objects.EndpointSlice(
            metadata={"name": f"web-{number}", "labels": labels},
            address_type="IPv6" if ":" in addresses[0] else "IPv4",
            ports=listed,
            endpoints=[{"addresses": [address]} for address in addresses],
        ).SerializeToString()
        for number, addresses in enumerate(slices)
    ]
    export = objects.ServiceExport(metadata=meta).SerializeToString()
    return offer_of(member, Holdings(export, service.SerializeToString(), encoded), None)


def merged(*offers, **contacts):
    return merged_from(offers, lambda member: contacts.get(member, Contact.PRESENT), {})


def sources(result):
    return {Slice.FromString(data).member for data in result.slices.values()}


port_sets = st.lists(
    st.tuples(st.sampled_from(["http", "web", "unnamed-0"]), st.integers(80, 83)),
    min_size=1,
    unique_by=(lambda port: port[0], lambda port: port[1]),
) | st.tuples(st.tuples(st.just(""), st.integers(80, 83)))


@seeded
@given(st.lists(st.tuples(st.integers(1, 3), port_sets), min_size=1, max_size=4), st.randoms())
def test_any_exports_in_any_order_give_one_valid_service(exports, random):
    offers = [offer(f"m{n}", created=age, ports=ports) for n, (age, ports) in enumerate(exports)]
    result = merged(*offers)
    assert merged(*random.sample(offers, len(offers))).digest == result.digest

    ports = json.loads(rendering.derived_service(KEY, result.service).manifest)["spec"]["ports"]
    assert len({port["port"] for port in ports}) == len(ports)
    assert len(ports) == 1 or len({port["name"] for port in ports}) == len(ports)
    oldest = min(offers, key=lambda each: (each.created, each.member)).service.ports
    assert list(result.service.ports[: len(oldest)]) == list(oldest)
    for data in result.slices.values():
        found = Slice.FromString(data)
        numbers = {number for _, number in exports[int(found.member[1:])][1]}
        served = [port.name for port in result.service.ports if port.port in numbers]
        assert sorted(port.name for port in found.ports) == sorted(served)
    differ = len({frozenset(ports) for _, ports in exports}) > 1
    assert result.service.conflict_reason == "PortConflict" * differ


labels = st.from_regex(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", fullmatch=True)


@seeded
@given(st.sets(st.tuples(labels, labels, labels), min_size=2, max_size=5))
def test_derived_names_are_valid_and_unique(identities):
    names = set()
    for service, member, source in (
        identities := identities | {("a-b", "c", "d"), ("a", "b-c", "d")}
    ):
        binding = rendering.Binding(
            key=f"shop/{service}",
            member="",
            import_uid="",
            is_headless=False,
            by_zone=False,
            unnamed="",
        )
        name = binding.endpoint_slice(Slice(member=member, name=source)).place.name
        for each in (name, rendering.derived_place(binding.key).name):
            assert re.fullmatch(r"[a-z][a-z0-9-]{0,61}[a-z0-9]", each)
        names.add(name)
    assert len(names) == len(identities)


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "169.254.169.254", "0.0.0.0", "224.0.0.1", "010.0.0.1", "web.example"),
        *("::1", "fe80::1", "::", "::ffff:127.0.0.1", "fd00::1%eth0"),
    ],
)
def test_an_address_that_would_mean_the_importer_itself_is_not_imported(address):
    routable = "fd00::5" if ":" in address else "10.0.0.5"
    [data] = merged(offer("east", slices=[[address, routable]])).slices.values()
    assert [each.addresses for each in Slice.FromString(data).endpoints] == [[routable]]


def test_an_imported_slice_is_not_exported_again():
    assert not merged(offer("east", labels={IMPORTED_NAME_LABEL: "web"})).slices


@pytest.mark.parametrize(
    ("west", "east_has_endpoints", "routed"),
    [
        (Contact.PRESENT, True, {"east", "west"}),
        (Contact.LAPSED, True, {"east"}),
        (Contact.LAPSED, False, {"west"}),
        (Contact.SUSPENDED, False, set()),
        (Contact.DEPARTED, False, set()),
    ],
)
def test_an_absent_exporter_is_treated_alike_whether_or_not_its_objects_are_known(
    west, east_has_endpoints, routed
):
    east = offer("east", slices=[["10.0.0.2"]] * east_has_endpoints)
    assert sources(merged(east, offer("west"), west=west)) == routed
    order = order_for(KEY, merged(east), {"west": west})
    assert sources(order.merged) | set(order.spared) == routed


@pytest.mark.parametrize("contact", Contact)
def test_an_import_is_withdrawn_only_when_its_last_exporter_is_known_to_be_gone(contact):
    assert order_for(KEY, merged(), {"west": contact}).is_withdrawal == (
        contact is Contact.DEPARTED
    )


async def test_a_large_service_comes_in_bounded_messages_and_then_by_its_changes():
    slices = [[f"fd00:1234:5678:9abc::{a:x}:{b:x}" for b in range(100)] for a in range(150)]
    first = order_for(KEY, merged(offer("east", slices=slices)), {})

    async def messages():
        for parcel in first.parcels(None):
            assert parcel.ByteSize() < MESSAGE_BYTES / 10
            yield parcel

    [parcel] = [each async for each in whole(messages())]
    assert set(map(slice_digest, parcel.imported.slices)) == first.merged.slices.keys()
    slices[7].pop()
    [change] = order_for(KEY, merged(offer("east", slices=slices)), {}).parcels(first)
    assert (len(change.imported.slices), len(change.imported.kept)) == (1, 149)


def test_exported_metadata_that_no_cluster_would_take_is_left_out_with_a_warning():
    export = objects.ServiceExport(
        spec={
            "exported_labels": {"team": "a b", "tier": "web"},
            "exported_annotations": {"not a key": "x", "note": "a b"},
        }
    )
    service = offer_of("east", Holdings(export.SerializeToString(), b""), None).service
    assert (dict(service.labels), dict(service.annotations)) == ({"tier": "web"}, {"note": "a b"})
    assert "'not a key'" in service.warning


def test_a_partial_parcel_puts_endpoints_on_the_ports_of_the_import_that_stands():
    west = offer("west", created=2, ports=[("web", 80)])
    standing = merged(offer("east"), west).service
    [parcel] = order_for(KEY, merged(west), {"east": Contact.PRESENT}).parcels(None)
    names = port_names(parcel.imported.ports, standing.ports)
    binding = rendering.Binding(
        key=KEY,
        member="",
        import_uid="",
        is_headless=False,
        by_zone=False,
        unnamed="",
        port_names=names,
    )
    wanted = binding.endpoint_slice(Slice.FromString(parcel.imported.slices[0]))
    assert [port["name"] for port in json.loads(wanted.manifest)["ports"]] == ["http"]
