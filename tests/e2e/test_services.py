"""The rules of KEP-1645 that show in API objects, on three clusters.

`one` has Muster's definitions of the two kinds. `two` has the upstream ones, when they are at hand.
`dual` is the only one with IPv6. Where age decides, the older export is not the first by name.
"""

import asyncio
import contextlib
import secrets
from ipaddress import ip_address, ip_network

import pytest
import yaml

from tests.harness.asking import installed
from tests.harness.fleet import Fleet
from tests.harness.services import (
    EXPORTS,
    HTTP,
    IMPORTS,
    LOCAL_NAME,
    MANAGED_BY,
    PODS,
    SERVICE_NAME,
    SERVICES,
    SLICES,
    SOURCE_CLUSTER,
    ClusterSet,
    caught_up,
    endpoint_slice,
    manifest,
    port,
    remove_definitions,
    until_equal,
    until_older,
)
from tests.harness.tools import ROOT
from tests.harness.waiting import eventually

UPSTREAM = sorted((ROOT.parent / "shared/standards").glob("service*.crd.yaml"))
STICKY = {
    "sessionAffinity": "ClientIP",
    "sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 25}},
}
DUAL_RANGES = "10.95.0.0/16", "fd00:95::/112"


@pytest.fixture(scope="module")
async def cluster_set(planes, fleet_clusters, tmp_path_factory):
    hub, one, two = fleet_clusters
    flags = [f"--service-cluster-ip-range={','.join(DUAL_RANGES)}"]
    [dual] = await planes.start("dual-stack", flags=flags)
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(dual.stop)
        for cluster in (one, two):
            stack.push_async_callback(remove_definitions, cluster)
        fleet = Fleet(tmp_path_factory.mktemp("services"), hub, [one, two, dual])
        await stack.enter_async_context(fleet)
        for path in UPSTREAM:
            definition = yaml.safe_load(path.read_text())
            await stack.enter_async_context(installed(fleet.clients[two.name], definition))
        await fleet.start()
        suffix = secrets.token_hex(3)
        names = f"a-{suffix}", f"b-{suffix}", f"c-{suffix}".ljust(49, "c")
        members = [fleet.member(index, name=name) for index, name in enumerate(names)]
        yield await stack.enter_async_context(ClusterSet.joined(members))


@pytest.fixture
async def sites(cluster_set):
    return await cluster_set.sites()


def ports_of(found):
    return sorted(found["spec"]["ports"], key=lambda each: each.get("name", ""))


async def test_an_export_is_imported_by_every_member_until_it_is_deleted(sites):
    one, two, _ = sites
    ports = [port("dns", 53, "UDP"), port("dns-tcp", 53, appProtocol="example.com/dns")]
    await one.serve(pods=[1, 2], ports=ports, **STICKY, internalTrafficPolicy="Cluster")
    await two.serve(pods=[1], ports=ports)
    await one.export()

    await one.until("Valid", "True", "Valid")
    await one.until("Ready", "True", "Exported")
    await one.until("Conflict", "False", "NoConflicts")
    for site in sites:
        found = await site.until_import(
            type="ClusterSetIP",
            ipFamilies=["IPv4"],
            internalTrafficPolicy="Cluster",
            trafficDistribution=None,
            clusters=[one],
            **STICKY,
        )
        assert ports_of(found) == ports
        targets = one.targets(1, 2, port=53)
        await site.until_routes({(53, "TCP"): targets, (53, "UDP"): targets})

        derived = await site.derived()
        assert derived["metadata"]["name"] != "web" and "selector" not in derived["spec"]
        assert found["spec"]["ips"] == derived["spec"]["clusterIPs"]
        assert STICKY.items() <= derived["spec"].items()
        assert ports_of(derived)[1]["appProtocol"] == "example.com/dns"

        [imported] = await site.slices()
        labels, [owner] = imported["metadata"]["labels"], imported["metadata"]["ownerReferences"]
        assert (labels[SERVICE_NAME], labels[SOURCE_CLUSTER]) == ("web", one.name)
        assert not labels[MANAGED_BY].endswith(".k8s.io")
        assert (owner["kind"], owner["uid"]) == ("ServiceImport", found["metadata"]["uid"])

    local = await two.list(SLICES, f"{LOCAL_NAME}=web")
    assert [e["addresses"] for each in local for e in each["endpoints"]] == [[two.ip(1)]]

    await one.delete(EXPORTS)
    for site in sites:
        await site.until_gone()
    assert await one.get(SERVICES) and await two.get(SERVICES)


async def test_an_import_and_its_ip_last_as_long_as_any_export(sites):
    one, two, dual = sites
    await one.offer()
    first = [await site.until_import() for site in sites]

    await two.offer()
    for site in sites:
        await site.until_import(clusters=[one, two])
        await site.until_reaches(one.targets(1) | two.targets(1))
    sources = {
        each["metadata"]["labels"][SOURCE_CLUSTER]: [e["addresses"] for e in each["endpoints"]]
        for each in await dual.slices()
    }
    assert sources == {one.name: [[one.ip(1)]], two.name: [[two.ip(1)]]}
    for site in (one, two):
        await site.until("Conflict", "False")

    await one.delete(EXPORTS)
    await two.patch(SERVICES, "web", {"spec": {"ports": [HTTP | {"port": 81}]}})
    for site, before in zip(sites, first, strict=True):
        await site.until_routes({(81, "TCP"): two.targets(1)})
        now = await site.until_import(clusters=[two], ips=before["spec"]["ips"])
        assert now["metadata"]["uid"] == before["metadata"]["uid"]

    await two.delete(EXPORTS)
    for site in sites:
        await site.until_gone()


async def test_a_headless_import_has_no_ip_and_keeps_hostnames(sites):
    _, two, _ = sites
    await two.offer(pods=[1], clusterIP="None")
    await two.run_pod(2, hostname="db-0", subdomain="web")
    await two.offer("portless", ports=[], clusterIP="None")

    for site in sites:

        async def hostnames(name, site=site):
            return {ip: each.get("hostname") for ip, each in (await site.endpoints(name)).items()}

        await until_equal(lambda: hostnames("web"), {two.ip(1): None, two.ip(2): "db-0"})
        await site.until_import(type="Headless", ips=None, ports=[port("http", 80)])
        assert await site.derived() is None
        assert not [
            each for each in await site.slices() if LOCAL_NAME in each["metadata"]["labels"]
        ]
        await site.until_import("portless", type="Headless", ports=None)
        await until_equal(lambda: hostnames("portless"), {two.ip(1): None})

    await two.delete(EXPORTS)
    for site in sites:
        await site.until_gone()


@pytest.mark.parametrize("type_", ["NodePort", "LoadBalancer"])
async def test_a_service_that_is_open_to_the_outside_is_imported_as_an_inner_one(sites, type_):
    one, two, _ = sites
    await one.offer(type=type_)
    await two.until_import(type="ClusterSetIP", ports=[port("http", 80)])
    await two.until_reaches(one.targets(1))
    assert (await two.derived())["spec"]["type"] == "ClusterIP"


async def test_an_export_is_valid_only_beside_a_service_that_has_endpoints_of_its_own(sites):
    one, two, _ = sites
    await one.export()
    await two.serve(pods=[], type="ExternalName", externalName="elsewhere.example")
    await two.export()
    await one.until("Valid", "False", "NoService")
    await two.until("Valid", "False", "InvalidServiceType")
    for site in (one, two):
        await site.until("Ready", "False")
        await caught_up(site, *sites)
    assert [await site.objects() for site in sites] == [[], [], []]

    await one.serve()
    await one.until("Valid", "True")
    await one.until("Conflict", "False")
    for site in sites:
        await site.until_import(clusters=[one])

    await one.delete(SERVICES)
    await one.until("Valid", "False", "NoService")
    await one.until("Ready", "False")
    for site in sites:
        await site.until_gone()


@pytest.mark.parametrize(
    "hiding",
    [
        "ignoredNamespaces: [NAMESPACE]",
        "selectors: {services: {labels: public}}",
        "kinds: [services, namespaces]",
    ],
)
async def test_a_service_that_the_agent_config_hides_is_not_exported(sites, hiding):
    one, two, _ = sites
    await one.offer()
    await two.until_reaches(one.targets(1))
    try:
        await one.member.configure(hiding.replace("NAMESPACE", one.namespace))
        await one.until("Valid", "False", "HiddenByAgentConfig")
        await two.until_gone()
    finally:
        await one.member.patch(configMapName=None)
    await one.until("Valid", "True")
    await two.until_reaches(one.targets(1))


async def test_only_the_labels_and_annotations_named_for_export_travel(sites):
    one, two, _ = sites
    private = {"metadata": {"labels": {"private": "yes"}, "annotations": {"private": "yes"}}}
    await two.serve()
    await two.patch(SERVICES, "web", private)
    await two.export(exportedLabels={"tier": "front"}, exportedAnnotations={"team": "shop"})
    await two.patch(EXPORTS, "web", private)

    async def carried(site):
        meta = (await site.until_import())["metadata"]
        both = meta.get("labels", {}), meta.get("annotations", {})
        return [{k: v for k, v in each.items() if "muster.dev/" not in k} for each in both]

    await caught_up(two, one, two)
    for site in (one, two):
        assert await carried(site) == [{"tier": "front"}, {"team": "shop"}]

    changes = {"exportedLabels": {"tier": None, "stage": "live"}, "exportedAnnotations": None}
    await two.patch(EXPORTS, "web", {"spec": changes})
    await two.until("Ready", "True")
    for site in (one, two):
        await until_equal(lambda site=site: carried(site), [{"stage": "live"}, {}])


@pytest.mark.usefixtures("recent_kubernetes")
async def test_the_oldest_export_decides_and_every_export_hears_of_the_conflict(sites):
    one, two, dual = sites
    older = {**STICKY, "internalTrafficPolicy": "Local", "trafficDistribution": "PreferClose"}
    await two.serve(**older)
    await dual.serve(**older)
    exported = {"exportedLabels": {"from": "older"}, "exportedAnnotations": {"older": "yes"}}
    await two.export(**exported)
    await until_older(await dual.export(**exported))
    await one.serve()
    await one.export(exportedLabels={"from": "younger"}, exportedAnnotations={"younger": "yes"})

    causes = "SessionAffinity", "SessionAffinityConfig", "InternalTrafficPolicy"
    causes += "TrafficDistribution", "Labels", "Annotations"
    reasons = ",".join(f"{each}Conflict" for each in causes)
    for site in sites:
        assert two.name in (await site.until("Conflict", "True", reasons))["message"]
        await site.until("Valid", "True")
        meta = (await site.until_import(clusters=sites, **older))["metadata"]
        assert meta["labels"]["from"] == "older"
        assert meta["annotations"].keys() & {"older", "younger"} == {"older"}
        assert older.items() <= (await site.derived())["spec"].items()

    await two.delete(EXPORTS)
    await dual.delete(EXPORTS)
    await one.until("Conflict", "False", "NoConflicts")
    for site in sites:
        found = await site.until_import(
            sessionAffinity="None",
            sessionAffinityConfig=None,
            internalTrafficPolicy="Cluster",
            trafficDistribution=None,
        )
        assert found["metadata"]["labels"]["from"] == "younger"
        assert found["metadata"]["annotations"].keys() & {"older", "younger"} == {"younger"}
        derived = (await site.derived())["spec"]
        assert (derived["sessionAffinity"], derived.get("trafficDistribution")) == ("None", None)


async def test_affinity_timeouts_that_differ_are_a_conflict_until_one_is_changed(sites):
    one, two, _ = sites
    await until_older(await two.offer(**STICKY))
    await one.offer(sessionAffinity="ClientIP")
    for site in (one, two):
        await site.until("Conflict", "True", "SessionAffinityConfigConflict")
        await site.until_import(clusters=[one, two], **STICKY)
    await one.patch(SERVICES, "web", {"spec": STICKY})
    for site in (one, two):
        await site.until("Conflict", "False")


async def test_the_type_is_that_of_the_oldest_export_and_changes_when_that_one_goes(sites):
    one, two, dual = sites
    await until_older(await dual.offer())
    await until_older(await two.offer(clusterIP="None"))
    await one.offer()
    for site in sites:
        await site.until("Conflict", "True", "TypeConflict")
        await site.until_import(type="ClusterSetIP", clusters=sites)
        await site.until_reaches(one.targets(1) | two.targets(1) | dual.targets(1))

    await dual.delete(EXPORTS)
    for site in sites:

        async def routed(site=site):
            return [LOCAL_NAME in each["metadata"]["labels"] for each in await site.slices()]

        await site.until_import(type="Headless", ips=None)
        await until_equal(site.derived, None)
        await until_equal(routed, [False, False])

    await two.delete(EXPORTS)
    for site in sites:
        await site.until_reaches(one.targets(1))
        ips = (await site.derived())["spec"]["clusterIPs"]
        await site.until_import(type="ClusterSetIP", ips=ips)


async def test_ports_are_the_union_and_each_leads_only_to_the_members_that_have_it(sites):
    one, two, _ = sites
    signal = port("signal", 2905, "SCTP")
    await two.serve(ports=[HTTP, port("admin", 9000)])
    await one.serve(ports=[HTTP, signal])
    await asyncio.gather(one.export(), two.export())
    for site in (one, two):
        await site.until("Conflict", "True", "PortConflict")
    for site in sites:
        found = await site.until_import(clusters=[one, two])
        assert ports_of(found) == [port("admin", 9000), port("http", 80), signal]
        await site.until_routes(
            {
                (80, "TCP"): one.targets(1) | two.targets(1),
                (9000, "TCP"): two.targets(1, port=9000),
                (2905, "SCTP"): one.targets(1, port=2905),
            }
        )


async def test_ports_that_clash_follow_the_oldest_export(sites):
    one, two, dual = sites
    younger = {
        "renumbered": HTTP | {"port": 81},
        "reprotocolled": HTTP | {"protocol": "UDP"},
        "renamed": HTTP | {"name": "www", "targetPort": 8081},
        "unnamed": port("", 90),
    }
    for name in younger:
        export = await two.offer(name)
    await until_older(export)
    for name, each in younger.items():
        await one.offer(name, ports=[each])
    for name in younger:
        for site in (one, two):
            await site.until("Conflict", "True", "PortConflict", name=name)

    for name in ("renumbered", "reprotocolled", "renamed"):
        await dual.until_import(name, clusters=[one, two], ports=[port("http", 80)])
    await dual.until_reaches(two.targets(1) | one.targets(1, port=8081), "renamed")
    both = {(80, "TCP"): two.targets(1), (90, "TCP"): one.targets(1, port=90)}
    await dual.until_routes(both, "unnamed")
    await caught_up(one, dual)
    for name in ("renumbered", "reprotocolled"):
        assert await dual.routes(name) == {(80, "TCP"): two.targets(1)}


async def test_a_port_that_is_renumbered_by_hand_is_restored_and_can_still_be_withdrawn(sites):
    one, two, _ = sites
    routes = {(80, "TCP"): one.targets(1), (9000, "TCP"): one.targets(1, port=9000)}
    await one.offer(ports=[HTTP, port("admin", 9000)])
    await two.until_routes(routes)
    before = await two.derived()

    edit = {"spec": {"ports": [port("http", 80), port("admin", 9001)]}}
    await two.patch(SERVICES, before["metadata"]["name"], edit)
    await two.until_routes(routes)
    assert (await two.derived())["spec"] == before["spec"]

    await one.patch(SERVICES, "web", {"spec": {"ports": [HTTP]}})
    await two.until_reaches(one.targets(1))


async def test_a_single_port_needs_no_name(sites):
    one, two, _ = sites
    await one.offer(ports=[HTTP | {"name": ""}])
    await two.until_reaches(one.targets(1))
    [only] = (await two.until_import())["spec"]["ports"]
    assert (only.get("name", ""), only["port"]) == ("", 80)


async def test_a_named_target_port_may_differ_between_pods(sites):
    one, two, _ = sites
    await one.offer(ports=[HTTP | {"targetPort": "http"}])
    await one.run_pod(2, listens=9090)
    await two.until_reaches(one.targets(1) | one.targets(2, port=9090))
    assert len(await two.slices()) == len(await one.list(SLICES, f"{LOCAL_NAME}=web")) == 2


async def test_ready_serving_and_terminating_carry_over(sites):
    one, two, _ = sites
    await one.offer(pods=[1, 2])
    await one.run_pod(3, terminationGracePeriodSeconds=600)
    await two.until_reaches(one.targets(1, 2, 3))

    async def states():
        found = await two.endpoints()
        return {ip: {k for k, v in e["conditions"].items() if v} for ip, e in found.items()}

    await one.set_ready(2, False)
    await one.delete(PODS, "web-3")
    expected = {"ready", "serving"}, set(), {"serving", "terminating"}
    await until_equal(states, dict(zip(map(one.ip, (1, 2, 3)), expected, strict=True)))
    assert await two.routes() == {(80, "TCP"): one.targets(1)}
    assert (await two.endpoints())[one.ip(2)]["conditions"]["serving"] is False

    await one.set_ready(2, True)
    await one.patch(PODS, "web-3", {"status": {"phase": "Succeeded"}}, "status")
    await until_equal(states, {one.ip(number): {"ready", "serving"} for number in (1, 2)})


async def test_a_service_that_scales_to_zero_loses_its_endpoints_and_keeps_its_import(sites):
    one, *_ = sites
    await one.offer(pods=[1, 2])
    for site in sites:
        await site.until_reaches(one.targets(1, 2))
    before = [await site.until_import() for site in sites]

    for number in (1, 2):
        await one.delete(PODS, f"web-{number}")
    for site in sites:
        await until_equal(site.endpoints, {})

    await one.run_pod(3)
    for site in sites:
        await site.until_reaches(one.targets(3))
    assert [await site.until_import() for site in sites] == before


@pytest.mark.usefixtures("recent_kubernetes")
async def test_zones_travel_and_node_names_stay_at_home(sites):
    one, two, _ = sites
    for site in (one, two):
        await site.offer(trafficDistribution="PreferClose")
        await site.offer("plain")

    for site in sites:
        for name in ("web", "plain"):
            await site.until_reaches(one.targets(1) | two.targets(1), name)
        await site.until_import(trafficDistribution="PreferClose")
        close, plain = await site.endpoints(), await site.endpoints("plain")
        for source in (one, two):
            endpoint = close[source.ip(1)]
            assert endpoint["zone"] == source.zone
            assert endpoint["hints"]["forZones"] == [{"name": source.zone}]
            assert endpoint.get("nodeName") == (source.node if site is source else None)
            assert "hints" not in plain[source.ip(1)]


async def test_slices_that_are_written_by_hand_are_imported_one_for_one(sites):
    one, two, _ = sites
    await one.offer(pods=[], selector=None)
    for number in (1, 2):
        await one.create(endpoint_slice(f"part-{number}", one.namespace, "web", [one.ip(number)]))
    unstated = {"endpoints": [{"addresses": [one.ip(3)]}]}
    await one.create(endpoint_slice("part-3", one.namespace, "web", []) | unstated)
    await two.until_reaches(one.targets(1, 2, 3))
    assert len(await two.slices()) == 3

    await one.delete(SLICES, "part-1")
    await one.patch(SLICES, "part-2", {"metadata": {"labels": {LOCAL_NAME: "another"}}})
    await two.until_reaches(one.targets(3))
    assert len(await two.slices()) == 1


async def test_addresses_that_mean_something_else_in_another_cluster_are_not_imported(sites):
    """The API server refuses such addresses in an IP slice, but takes them as names."""
    one, two, _ = sites
    await one.offer(pods=[], selector=None)
    names = ["127.0.0.1", "169.254.7.7"]
    await one.create(endpoint_slice("names", one.namespace, "web", names, family="FQDN"))
    await one.create(endpoint_slice("plain", one.namespace, "web", [one.ip(1)]))
    await two.until_reaches(one.targets(1))
    await caught_up(one, two)
    assert list(await two.endpoints()) == [one.ip(1)]


async def test_what_was_imported_is_never_exported_again(sites):
    one, two, dual = sites
    await one.offer()
    await two.until_reaches(one.targets(1))
    derived = (await two.derived())["metadata"]["name"]
    await two.export(derived)
    await two.until("Valid", "False", name=derived)

    await two.offer(pods=[], selector=None)
    foreign = endpoint_slice("foreign", two.namespace, "web", [two.ip(9)])
    foreign["metadata"]["labels"] |= {SERVICE_NAME: "theirs", SOURCE_CLUSTER: "elsewhere"}
    await two.create(foreign)
    await dual.until_import(clusters=[one, two])
    await caught_up(two, dual)
    assert await dual.objects(derived) == []
    assert [each["metadata"]["labels"][SOURCE_CLUSTER] for each in await dual.slices()] == [
        one.name
    ]


async def test_the_longest_names_and_ones_that_differ_only_at_the_end_are_kept_apart(sites):
    *_, dual = sites
    names = {number: str(number).rjust(63, "s") for number in (1, 2)}
    for number, name in names.items():
        await dual.offer(name, pods=[number])
    for site in sites:
        for number, name in names.items():
            await site.until_reaches(dual.targets(number), name)


async def test_a_namespace_gets_its_imports_when_it_is_made_and_is_never_made_for_them(sites):
    one, two, dual = (site.beside(f"{site.namespace}-later") for site in sites)
    await one.open()
    try:
        await one.offer()
        await sites[0].offer(pods=[2])
        await caught_up(sites[0], *sites)
        await two.open()
        await two.until_reaches(one.targets(1))
        assert await sites[1].routes() == {(80, "TCP"): one.targets(2)}
        assert await dual.client.fetch(dict, f"/api/v1/namespaces/{dual.namespace}") is None
    finally:
        await one.client.request("DELETE", f"/api/v1/namespaces/{one.namespace}")
    await two.until_gone()


async def test_an_import_that_someone_else_made_is_never_touched(sites):
    one, two, dual = sites
    spec = {"type": "Headless", "ports": [port("theirs", 1)]}
    theirs = await two.create(manifest(IMPORTS, "web", two.namespace, spec=spec))
    await one.offer()
    await dual.until_reaches(one.targets(1))
    await caught_up(one, two)
    assert (await two.get(IMPORTS), await two.slices()) == (theirs, [])

    await one.delete(EXPORTS)
    await dual.until_gone()
    await caught_up(one, two)
    assert await two.objects() == [theirs]

    await one.export()
    await dual.until_reaches(one.targets(1))
    await two.delete(IMPORTS)
    await two.until_reaches(one.targets(1))


async def test_a_dual_stack_import_has_one_ip_for_each_family_that_the_importer_has(sites):
    one, _, dual = sites
    await dual.offer(pods=[], ipFamilyPolicy="RequireDualStack", ipFamilies=["IPv6", "IPv4"])
    await dual.run_pod(1, dual_stack=True)

    await dual.until_reaches(dual.targets(1) | {(dual.ipv6(1), 8080)})
    spec = (await dual.until_import())["spec"]
    assert spec["ips"] == (await dual.derived())["spec"]["clusterIPs"]
    assert sorted(spec["ipFamilies"]) == ["IPv4", "IPv6"]
    ranges = dict(zip(("IPv4", "IPv6"), map(ip_network, DUAL_RANGES), strict=True))
    for family, ip in zip(spec["ipFamilies"], spec["ips"], strict=True):
        assert ip_address(ip) in ranges[family]
    assert sorted(each["addressType"] for each in await dual.slices()) == ["IPv4", "IPv6"]

    [ip] = (await one.until_import(ipFamilies=["IPv4"]))["spec"]["ips"]
    assert ip_address(ip) in ip_network(one.member.cluster.service_cidr)

    async def is_routed():
        return dual.targets(1) <= (await one.routes())[80, "TCP"]

    await eventually(is_routed)


async def test_families_are_the_union_and_an_importer_with_none_of_them_says_so(sites):
    one, two, dual = sites
    await dual.run_pod(1, dual_stack=True)
    await until_older(await dual.offer(pods=[], ipFamilies=["IPv6"]))
    [first] = (await dual.until_import(ipFamilies=["IPv6"]))["spec"]["ips"]
    for site in (one, two):
        await site.until("Ready", "False", "IPFamilyNotSupported", of=IMPORTS)
        assert not (await site.get(IMPORTS))["spec"].get("ips")

    await one.offer()
    for site in (one, dual):
        await site.until("Conflict", "True", "IPFamilyConflict")
    await two.until_import(ipFamilies=["IPv4"])
    await dual.until_reaches(one.targets(1) | {(dual.ipv6(1), 8080)})
    assert (await dual.until_import(ipFamilies=["IPv6", "IPv4"]))["spec"]["ips"][0] == first

    await dual.delete(EXPORTS)
    await dual.until_reaches(one.targets(1))
    spec = (await dual.until_import(clusters=[one]))["spec"]
    assert "IPv4" in spec["ipFamilies"]
    assert [f"IPv{ip_address(ip).version}" for ip in spec["ips"]] == spec["ipFamilies"]
