"""The grant behind --enable-services: its rights, its CRDs, and what goes when it is withdrawn."""

import json

import pytest

from muster_cli.install import definitions
from muster_cli.install.member import AGENT
from muster_cli.local import samples
from muster_kube.models import ConfigMap, CustomResourceDefinition
from muster_kube.resource import Resource
from muster_member.delivery.sightings import FIELD_MANAGER
from muster_member.names import SERVICES_CONFIG_MAP
from muster_proto.services import IMPORT_LABEL
from tests.harness.asking import definition, read
from tests.harness.fleet import MERGE, Fleet
from tests.harness.tools import Helm
from tests.harness.waiting import eventually

GROUP = "multicluster.x-k8s.io"
EXPORTS, IMPORTS = f"serviceexports.{GROUP}", f"serviceimports.{GROUP}"
CRD = CustomResourceDefinition.resource
GRANT = AGENT.manifests("services")
SWITCHED_ON = ["ClusterRole", "ClusterRoleBinding", "ConfigMap"]
ENABLED = {"external": True, "enableServices": True}


@pytest.fixture(scope="module")
async def own_cluster(planes):
    [cluster] = await planes.start("enabling")
    yield cluster
    await cluster.stop()


@pytest.fixture
async def fleet(own_cluster, tmp_path):
    """The one cluster is both hub and member. It has no agent, and neither CRD."""
    async with Fleet(tmp_path, own_cluster, [own_cluster]) as fresh:
        for name in EXPORTS, IMPORTS:
            await drop(fresh.client, name)
        # Muster spares a namespace that is not its own, so no test waits for this one to go.
        await samples.create(fresh.client, samples.namespace(AGENT.namespace))
        yield fresh


async def drop(client, crd):
    async def is_gone():
        return not await client.delete(CRD, crd)

    await eventually(is_gone)


def path(manifest):
    meta = manifest["metadata"]
    return Resource.of(manifest).path(meta.get("namespace", ""), meta["name"])


async def present(client, manifests):
    return [found for each in manifests if (found := await read(client, path(each)))]


async def granted(client):
    """The grant's kinds on the cluster, CRDs aside, in the order in which they were written."""
    found = await present(client, (each for each in GRANT if each["kind"] != definitions.KIND))
    return [each["kind"] for each in sorted(found, key=revision)]


def revision(found):
    """On one etcd, these order the writes of all kinds."""
    return int(found["metadata"]["resourceVersion"])


async def may_import(client):
    user = f"system:serviceaccount:{AGENT.namespace}:{AGENT.account}"
    attributes = {"group": GROUP, "resource": "serviceimports", "verb": "create"}
    review = await client.request(
        "POST",
        "/apis/authorization.k8s.io/v1/subjectaccessreviews",
        body={"spec": {"user": user, "resourceAttributes": attributes}},
    )
    return json.loads(review)["status"]["allowed"]


async def their_definition(client, kind, version):
    """Returns it once the API server has no more to write to it."""
    manifest = definition(GROUP, kind, version)
    await client.apply(manifest, manager="someone-else")

    async def established():
        found = await read(client, path(manifest))
        conditions = found["status"]["conditions"] or ()
        return ("Established", "True") in {(c["type"], c["status"]) for c in conditions} and found

    return await eventually(established)


def an_import(name, namespace):
    """A ServiceImport, with its Service and a slice."""
    head = {"metadata": {"name": name, "namespace": namespace, "labels": {IMPORT_LABEL: name}}}
    ports = [{"port": 80}]
    return [
        head | {"apiVersion": "v1", "kind": "Service", "spec": {"ports": ports}},
        head
        | {"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4"},
        head
        | {"apiVersion": f"{GROUP}/v1beta1", "kind": "ServiceImport"}
        | {"spec": {"type": "ClusterSetIP", "ports": ports}},
    ]


def an_export(namespace):
    metadata = {"name": "web", "namespace": namespace}
    return {"apiVersion": f"{GROUP}/v1beta1", "kind": "ServiceExport", "metadata": metadata}


async def imported(client, *namespaces):
    manifests = [each for namespace in namespaces for each in an_import("web", namespace)]
    for manifest in manifests:
        await client.apply(manifest, manager=FIELD_MANAGER)
    return manifests


async def test_the_grant_is_remembered_and_takes_only_musters_imports_when_it_goes(fleet):
    await fleet.start()
    client, member = fleet.client, fleet.member()
    await member.prepare("--enable-services")
    assert await granted(client) == SWITCHED_ON
    assert await client.get(ConfigMap, SERVICES_CONFIG_MAP, AGENT.namespace)
    await eventually(lambda: may_import(client))
    assert max(await present(client, GRANT), key=revision)["kind"] == "ConfigMap"

    here, there = await member.namespace(), await member.namespace()
    ours = await imported(client, here, there)
    theirs = [an_export(here), *an_import("copy", here)]
    for manifest in theirs:
        await samples.create(client, manifest)
    # A bundle has delivered this one, and someone else has labelled it.
    delivered = samples.service("delivered", here, selector={})
    await client.apply(delivered, manager=FIELD_MANAGER)
    label = {"metadata": {"labels": {IMPORT_LABEL: "delivered"}}}
    await client.request("PATCH", path(delivered), body=label, content_type=MERGE)
    theirs.append(delivered)

    # Muster's own CRD is brought up to date.
    [older] = (m for m in AGENT.manifests("services") if m["metadata"]["name"] == EXPORTS)
    del older["spec"]["versions"][0]["additionalPrinterColumns"]
    await client.apply(older)
    await fleet.muster("member", "upgrade")
    assert "additionalPrinterColumns" in (await read(client, path(older)))["spec"]["versions"][0]
    assert await granted(client) == SWITCHED_ON
    assert len(await present(client, ours)) == len(ours)

    await fleet.muster("member", "upgrade", "--no-enable-services")
    assert await granted(client) == []
    assert await present(client, ours) == []

    # What an interrupted run leaves: the option is saved, and the imports are still there.
    held, *rest = await imported(client, here)
    hold = {"metadata": {"finalizers": ["example.com/hold"]}}
    await client.request("PATCH", path(held), body=hold, content_type=MERGE)
    await fleet.muster("member", "upgrade")
    assert await present(client, rest) == []
    assert "deletionTimestamp" in (await read(client, path(held)))["metadata"]
    release = {"metadata": {"finalizers": None}}
    await client.request("PATCH", path(held), body=release, content_type=MERGE)

    invitation = (await fleet.muster("invite", member.name)).out.encode()
    accept = "join", "--invitation=-", *member.join_args, "--no-wait"
    await fleet.muster(*accept, "--enable-services", input=invitation)
    assert await granted(client) == SWITCHED_ON
    for command in (
        ("leave", member.name, "--member-context", member.cluster.name),
        ("member", "uninstall"),  # With no agent left, as after an interruption.
    ):
        await imported(client, here, there)
        await fleet.muster(*command)
        assert await granted(client) == []
        assert await present(client, ours) == []
    assert len(await present(client, theirs)) == len(theirs)


async def test_the_command_never_changes_a_definition_of_someone_elses(fleet):
    client, member = fleet.client, fleet.member()
    await fleet.start()
    await their_definition(client, "ServiceImport", "v1alpha1")
    error = await fleet.fails("join", member.name, *member.join_args, "--enable-services")
    assert f"{IMPORTS} on {member.cluster.name} does not serve v1beta1" in error
    assert "--no-enable-services" in error
    assert [each["metadata"]["name"] for each in await present(client, GRANT)] == [IMPORTS]
    assert await AGENT.installed(client) is None
    assert await member.read() is None

    await drop(client, IMPORTS)
    theirs = await their_definition(client, "ServiceImport", "v1beta1")
    await member.prepare("--enable-services")
    overwritten = await their_definition(client, "ServiceExport", "v1beta1")
    await fleet.muster("member", "upgrade")
    assert await granted(client) == SWITCHED_ON
    assert await present(client, [theirs, overwritten]) == [theirs, overwritten]

    # Whoever has removed the CRDs has left the rest.
    service, endpoints, _ = await imported(client, await member.namespace())
    await drop(client, IMPORTS)
    await fleet.muster("member", "uninstall")
    assert await present(client, [service, endpoints]) == []


async def test_the_chart_treats_definitions_as_the_command_does(fleet, find_programs, tmp_path):
    client = fleet.client
    helm = Helm((await find_programs("helm"))["helm"], tmp_path, fleet.cluster)
    await their_definition(client, "ServiceImport", "v1alpha1")
    refused = await helm.chart("install", "member", ENABLED, check=False)
    assert f"{IMPORTS} does not serve v1beta1" in refused.err
    assert await granted(client) == []

    await drop(client, IMPORTS)
    theirs = await their_definition(client, "ServiceImport", "v1beta1")
    await helm.chart("install", "member", ENABLED)
    assert sorted(await granted(client)) == SWITCHED_ON
    await helm.chart("upgrade", "member", ENABLED)
    manifest = (await helm("get", "manifest", "member")).out
    assert (f"name: {EXPORTS}" in manifest, f"name: {IMPORTS}" in manifest) == (True, False)

    await helm.chart("upgrade", "member", ENABLED | {"enableServices": False})
    assert await granted(client) == []
    await helm.chart("upgrade", "member", ENABLED)
    overwritten = await their_definition(client, "ServiceExport", "v1beta1")
    await helm.chart("upgrade", "member", ENABLED)
    assert await present(client, [theirs, overwritten]) == [theirs, overwritten]

    await drop(client, EXPORTS)
    await helm.chart("upgrade", "member", ENABLED)
    await drop(client, EXPORTS)  # Now one that the release holds is replaced outright.
    replaced = await their_definition(client, "ServiceExport", "v1beta1")
    for values in ENABLED, {"external": True}:
        refused = await helm.chart("upgrade", "member", values, check=False)
        assert f"{EXPORTS} has been replaced" in refused.err
    keep = {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}
    await client.request("PATCH", path(replaced), body=keep, content_type=MERGE)
    replaced = await read(client, path(replaced))
    await helm.chart("upgrade", "member", ENABLED)
    assert await present(client, [theirs, replaced]) == [theirs, replaced]

    await drop(client, EXPORTS)
    await helm.chart("upgrade", "member", ENABLED)
    export = an_export(await fleet.member().namespace())
    await eventually(lambda: read(client, Resource.of(export).path()))
    await samples.create(client, export)
    await helm("uninstall", "member")
    assert await granted(client) == []
    assert await present(client, [theirs]) == [theirs]
    assert await present(client, [export])
