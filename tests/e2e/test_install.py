"""Installing, upgrading and removing with the muster command."""

import json
import sys

import pytest

from muster_cli.install.hub import HUB
from muster_cli.install.member import AGENT
from muster_hub.api import MemberCluster
from muster_hub.names import DEPARTURES_CONFIG_MAP
from muster_kube.errors import ApiError
from muster_kube.models import ConfigMap, Namespace, Secret
from muster_kube.resource import Metadata, Resource
from tests.harness.fleet import MERGE, Fleet
from tests.harness.relay import TcpRelay
from tests.harness.tools import Helm, Tool, objects
from tests.harness.waiting import eventually

OLD, NEW = "registry.example/muster:1", "registry.example/muster:2"
SERVICE = "/api/v1/namespaces/muster-system/services/muster-hub"
DEPLOYMENT = "/apis/apps/v1/namespaces/muster-system/deployments/muster-hub"
BUDGET = "/apis/policy/v1/namespaces/muster-system/poddisruptionbudgets/muster-hub"
SETTINGS = "/api/v1/namespaces/muster-system/configmaps/hub-settings"


@pytest.fixture(scope="module")
async def own_cluster(planes):
    [cluster] = await planes.start("installs")
    yield cluster
    await cluster.stop()


@pytest.fixture
async def fleet(own_cluster, tmp_path):
    """The one cluster is both hub and member."""
    async with Fleet(tmp_path, own_cluster, [own_cluster]) as fresh:
        yield fresh


async def read(fleet, path):
    """`None` if it does not exist."""
    try:
        return json.loads(await fleet.client.request("GET", path))
    except ApiError as error:
        if error.code != 404:
            raise
        return None


async def workload(fleet, installation):
    """The image and the pull secrets of its Deployment."""
    path = f"/apis/apps/v1/namespaces/{installation.namespace}/deployments/{installation.account}"
    if not (deployment := await read(fleet, path)):
        return None
    pod = deployment["spec"]["template"]["spec"]
    return pod["containers"][0]["image"], [each["name"] for each in pod.get("imagePullSecrets", ())]


async def remaining(fleet, installation):
    """The kinds of its objects that exist and are not being deleted."""
    kinds = []
    for manifest in installation.manifests():
        meta = manifest["metadata"]
        found = await read(fleet, Resource.of(manifest).path(meta.get("namespace"), meta["name"]))
        if found and "deletionTimestamp" not in found["metadata"]:
            kinds.append(found["kind"])
    return kinds


async def test_charts_and_dry_runs_need_no_cluster_and_print_what_applies_and_is_restricted(
    fleet, find_programs, tmp_path
):
    found = await find_programs("kubectl", "helm")
    kubectl, helm = Tool(found["kubectl"], tmp_path, fleet.cluster), Helm(found["helm"], tmp_path)
    nowhere = "--dry-run", "--kubeconfig", tmp_path / "absent"
    for installation, chart, command in (HUB, "hub", "hub install"), (AGENT, "member", "join edge"):
        rendered = await helm.chart("template", chart, {"image": NEW})
        await kubectl("apply", "--server-side", "--filename=-", input=rendered.out)
        assert await workload(fleet, installation) == (NEW, [])

        printed = (await fleet.muster(*command.split(), "--image", OLD, *nowhere)).out
        assert "Secret" not in {kind for kind, _ in objects(printed)}
        assert "muster1." not in printed
        assert (
            "Warning"
            not in (await kubectl("apply", "--server-side", "--filename=-", input=printed)).err
        )
        assert await workload(fleet, installation) == (OLD, [])

        spec = objects(printed)["Deployment", installation.account]["spec"]["template"]["spec"]
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec}
        trial = "create", "--dry-run=server", "--filename=-", "--namespace", installation.namespace
        await kubectl(*trial, input=json.dumps(pod))
        [container] = spec["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["requests"].keys() == {"cpu", "memory"}
        assert container.keys() >= {"startupProbe", "livenessProbe", "readinessProbe"}
        del container["securityContext"]["capabilities"]
        refused = await kubectl(*trial, input=json.dumps(pod), check=False)
        assert 'violates PodSecurity "restricted' in refused.err

    # Its options are on the cluster, as after any other installation.
    await fleet.muster("member", "upgrade", "--image-pull-secret=pull")
    assert await workload(fleet, AGENT) == (OLD, ["pull"])


async def test_installing_again_keeps_each_option_until_it_is_withdrawn(fleet):
    async def installed(*args):
        await fleet.muster("hub", "install", *args)
        service, settings = await read(fleet, SERVICE), await read(fleet, SETTINGS)
        exposure = service and (service["spec"]["type"], service["metadata"].get("annotations"))
        return await workload(fleet, HUB), exposure, settings["data"]

    await installed(
        *("--image", OLD, "--image-pull-secret=pull", "--existing-ca"),
        *("--address=127.0.0.1:1", "--address=127.0.0.1:2"),
        *("--service-type=NodePort", "--node-port=30443"),
        *("--service-annotation=a=1", "--service-annotation=b=2"),
    )
    assert "valid range" in await fleet.fails("hub", "install", "--node-port=80")
    assert await installed("--image", NEW, "--service-annotation=a-") == (
        (NEW, ["pull"]),
        ("NodePort", {"b": "2"}),
        {"addresses": "127.0.0.1:1 127.0.0.1:2", "existingCA": "true"},
    )
    assert (await read(fleet, SERVICE))["spec"]["ports"][0]["nodePort"] == 30443

    defaults = {"addresses": "", "existingCA": "false"}
    assert await installed(
        *("--image-pull-secret=", "--no-existing-ca", "--address="),
        *("--service-type=ClusterIP", "--node-port=0", "--service-annotation=b-"),
    ) == ((NEW, []), ("ClusterIP", None), defaults)
    assert await installed("--external") == (None, None, defaults)


async def test_replicas_need_a_database_and_both_are_remembered_until_withdrawn(fleet):
    install = "hub", "install"

    async def installed(*args):
        await fleet.muster(*install, *args)
        return (await read(fleet, DEPLOYMENT))["spec"], await read(fleet, BUDGET)

    alone, budget = await installed("--image", OLD)
    assert budget is None
    several = "--replicas=3", "--database-secret=db"
    assert "need a database" in await fleet.fails(*install, "--replicas=3", code=2)
    assert "no Secret db in muster-system" in await fleet.fails(*install, *several)
    url = "postgresql://muster:hunter2@127.0.0.1/muster"
    assert "hunter2" not in await fleet.fails(*install, "--database-secret", url, code=2)
    metadata = Metadata(name="db", namespace=HUB.namespace)
    await fleet.client.create(Secret(metadata=metadata, data={"uri": url.encode()}))
    assert "--database-key (it has uri)" in await fleet.fails(*install, *several)
    assert await installed() == (alone, None)

    await installed(*several, "--database-key=uri")
    spec, budget = await installed("--image", NEW)
    pod = spec["template"]["spec"]
    [container] = pod["containers"]
    source = {"secretKeyRef": {"name": "db", "key": "uri"}}
    assert container["env"] == [{"name": "MUSTER_DATABASE_URL", "valueFrom": source}]
    assert "--data-dir" not in str(container["args"])
    assert container["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert (spec["replicas"], spec["strategy"]["rollingUpdate"]["maxUnavailable"]) == (3, 0)
    [wish] = pod["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    assert (
        wish["podAffinityTerm"]["labelSelector"] == spec["selector"] == budget["spec"]["selector"]
    )

    assert "need a database" in await fleet.fails(*install, "--database-secret=", code=2)
    spec, budget = await installed("--replicas=1")
    assert (spec["replicas"], spec["strategy"]["type"], budget) == (1, "RollingUpdate", None)
    assert await installed("--database-secret=", "--image", OLD) == (alone, None)

    await installed(*several)
    await fleet.muster(*install, "--external", "--replicas=1", "--database-secret=")
    assert (await read(fleet, DEPLOYMENT), await read(fleet, BUDGET)) == (None, None)


async def test_members_follow_the_hub_from_its_load_balancer_to_new_addresses(fleet):
    await fleet.install()
    await fleet.muster(
        "hub", "install", "--image", OLD, "--address=", "--service-type=LoadBalancer"
    )
    await fleet.hub.start()
    member = fleet.member()
    assert "no address yet" in await fleet.fails("invite", member.name)

    async def knows(*relays):
        async def saved():
            return (await member.membership()).addresses == tuple(r.address for r in relays)

        await eventually(saved)

    async def moves(*, away_from, to):
        away_from.refuse()
        away_from.cut()
        await eventually(lambda: to.open and member.metric("muster_agent_connected"))

    port = fleet.hub.port
    async with TcpRelay(port) as balancer, TcpRelay(port) as added, TcpRelay(port) as changed:
        ports = [{"op": "replace", "path": "/spec/ports/0/port", "value": balancer.port}]
        json_patch = "application/json-patch+json"
        await fleet.client.request("PATCH", SERVICE, body=ports, content_type=json_patch)
        status = {"status": {"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}}}
        await fleet.client.request("PATCH", f"{SERVICE}/status", body=status, content_type=MERGE)
        await member.join()
        await knows(balancer)

        both = "--address", balancer.address, "--address", added.address
        await fleet.muster("hub", "install", "--external", *both)
        await knows(balancer, added)
        await moves(away_from=balancer, to=added)

        await fleet.muster("hub", "install", "--address", changed.address)
        await knows(changed)
        await moves(away_from=added, to=changed)
        await member.until("Healthy")


async def test_an_agent_upgrades_in_place_and_both_ends_name_a_protocol_too_new(fleet):
    await fleet.start()
    member = await fleet.member().join()
    key = (await member.membership()).key
    rejoin = "join", member.name, "--member-context", member.cluster.name

    await fleet.muster(*rejoin, "--image", OLD, "--image-pull-secret=pull")
    await fleet.muster("member", "upgrade", "--image", NEW)
    await fleet.muster(*rejoin)
    assert await workload(fleet, AGENT) == (NEW, ["pull"])
    await fleet.muster("member", "upgrade", "--image-pull-secret=")
    assert await workload(fleet, AGENT) == (NEW, [])
    await fleet.muster("member", "upgrade", "--external")
    assert await workload(fleet, AGENT) is None
    assert (await member.membership()).key == key

    await member.process.kill()
    newer = (
        "from muster_proto import version; version.PROTOCOL += 1; "
        "from muster_cli.__main__ import main; main()"
    )
    argv = [sys.executable, "-c", newer, "member", "run", f"--kubeconfig={member.kubeconfig}"]
    fleet.processes.start("newer-agent", argv, fleet.environment)
    assert "Upgrade the hub" in (await member.until_standing("Incompatible")).message
    assert "incompatible agent" in fleet.hub.log


async def test_uninstalling_waits_for_members_and_spares_a_namespace_that_was_there(fleet):
    await fleet.muster("member", "uninstall")
    assert "has no agent" in await fleet.fails("member", "upgrade")
    await fleet.start()
    never_joined = fleet.member()
    await fleet.client.create(MemberCluster(metadata=Metadata(name=never_joined.name)))
    await never_joined.patch(deletionPolicy="Retain")
    await never_joined.until("AccessGranted")

    async def namespace_is_gone():
        return await fleet.client.get(Namespace, AGENT.namespace) is None

    await eventually(namespace_is_gone, timeout=90)
    theirs = await fleet.client.create(Namespace(metadata=Metadata(name=AGENT.namespace)))
    member = await fleet.member().join()
    await member.patch(deletionPolicy="Retain")
    assert member.name in await fleet.fails("hub", "uninstall")
    await fleet.client.request("DELETE", MemberCluster.resource.path())

    async def members_are_gone():
        return not await fleet.client.list(MemberCluster)

    await eventually(members_are_gone)
    assert f"retained the enrolment of {member.name}." in await fleet.fails("hub", "uninstall")

    await fleet.muster("leave", member.name, "--member-context", member.cluster.name)
    assert await remaining(fleet, AGENT) == ["Namespace"]
    assert await fleet.client.get(Namespace, AGENT.namespace) == theirs
    assert await member.membership() is None

    departures = Metadata(name=DEPARTURES_CONFIG_MAP, namespace=HUB.namespace)
    await fleet.client.apply(ConfigMap(metadata=departures).manifest())
    for _ in range(2):
        await fleet.muster("hub", "uninstall")
        assert await fleet.client.get(ConfigMap, departures.name, HUB.namespace) is None
        assert await remaining(fleet, HUB) == []
    left = await fleet.client.list(Namespace, labels="muster.dev/member")
    assert all(namespace.metadata.deletion_timestamp for namespace in left)
    await fleet.client.delete(Namespace.resource, AGENT.namespace)
