"""ClusterProfiles, against SIG Multicluster's own schema where that is beside the repository."""

import yaml

from muster_hub.names import NAMESPACE
from muster_kube.resource import Resource
from tests.harness.asking import ANYTHING, definition, installed, read
from tests.harness.tools import ROOT
from tests.harness.waiting import eventually

GROUP = "multicluster.x-k8s.io"
UPSTREAM = ROOT.parent / "shared/standards/clusterprofiles.crd.yaml"


def own_definition(version):
    def keyed_by(key):
        item = ANYTHING | {"required": [key], "properties": {key: {"type": "string"}}}
        merging = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}
        return {"type": "array", "items": item, **merging}

    lists = {"conditions": keyed_by("type"), "properties": keyed_by("name")}
    parts = {"spec": ANYTHING, "status": ANYTHING | {"properties": lists}}
    schema = {"type": "object", "required": ["spec"], "properties": parts}
    return definition(GROUP, "ClusterProfile", version, schema=schema)


class Profiles:
    def __init__(self, admin, version):
        self._admin = admin
        self._resource = Resource(f"{GROUP}/{version}", "ClusterProfile", "clusterprofiles")

    async def read(self, name):
        return await read(self._admin, self._resource.path(NAMESPACE, name))

    async def apply(self, name, *, subresource="", labels=None, **parts):
        head = {"apiVersion": self._resource.api_version, "kind": self._resource.kind}
        metadata = {"name": name, "namespace": NAMESPACE, "labels": labels or {}}
        manifest = head | {"metadata": metadata} | parts
        await self._admin.apply(manifest, manager="someone-else", subresource=subresource)

    async def until(self, name, **wanted):
        async def shows():
            profile = await self.read(name)
            assert profile and "conditions" in profile.get("status", {})
            assert {c["type"]: c["status"] for c in profile["status"]["conditions"]} == wanted
            return profile

        return await eventually(shows)

    async def until_gone(self, name):
        async def is_gone():
            return await self.read(name) is None

        await eventually(is_gone)


def properties(profile):
    return {each["name"]: each["value"] for each in profile["status"]["properties"]}


async def test_a_joined_member_has_a_profile_in_whichever_version_is_served(fleet):
    first = (
        yaml.safe_load(UPSTREAM.read_text()) if UPSTREAM.exists() else own_definition("v1alpha1")
    )
    member, waiting = fleet.member(0), fleet.member(1)
    async with installed(fleet.client, first):
        profiles = Profiles(fleet.client, "v1alpha1")
        await fleet.install()
        await profiles.apply("theirs", spec={"clusterManager": {"name": "another"}})
        await profiles.apply("left-unseen", spec={"clusterManager": {"name": "muster"}})
        await fleet.hub.start()
        await waiting.prepare()
        await member.join("--label", "region=eu")

        profile = await profiles.until(member.name, ControlPlaneHealthy="True", Joined="True")
        status = (await member.read()).status
        assert profile["metadata"]["labels"] == {
            "x-k8s.io/cluster-manager": "muster",
            "region": "eu",
        }
        assert profile["spec"] == {"clusterManager": {"name": "muster"}, "displayName": member.name}
        assert profile["status"]["version"] == {"kubernetes": await member.client.version()}
        assert properties(profile)["cluster.clusterset.k8s.io"] == member.name
        assert properties(profile)["muster.dev/cluster-id"] == status.cluster_id
        await profiles.until_gone("left-unseen")
        assert await profiles.read("theirs")
        assert not await profiles.read(waiting.name)

        added = {"properties": [{"name": "location", "value": "apac"}]}
        await profiles.apply(member.name, labels={"team": "a"})
        await profiles.apply(member.name, subresource="status", status=added)
        await fleet.muster("label", member.name, "region-")
        await member.patch(suspended=True)
        profile = await profiles.until(member.name, ControlPlaneHealthy="Unknown", Joined="False")
        assert profile["metadata"]["labels"] == {"x-k8s.io/cluster-manager": "muster", "team": "a"}
        assert properties(profile)["location"] == "apac"
        await member.patch(suspended=False)

    async with installed(fleet.client, own_definition("v1alpha2")):
        profiles = Profiles(fleet.client, "v1alpha2")
        await profiles.until(member.name, ControlPlaneHealthy="True", Joined="True")
        await fleet.muster("leave", member.name)
        await profiles.until_gone(member.name)
