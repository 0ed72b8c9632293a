"""What the API server lets the hub and the agent do. Writes here are dry runs."""

from muster_cli.install.hub import HUB
from muster_cli.install.member import AGENT
from muster_kube.client import Client
from muster_kube.errors import ApiError
from muster_kube.kubeconfig import Target
from muster_kube.resource import Resource
from tests.harness.waiting import eventually

RBAC = "rbac.authorization.k8s.io"
POLICY = "the Muster hub writes only"
NO_RULE = "cannot"


def manifest(kind, name, namespace="", **rest):
    version = f"{RBAC}/v1" if "Role" in kind else "v1"
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **rest}


async def refusal(client, method, target):
    """Why it is forbidden, or "" if it is allowed."""
    meta = target["metadata"]
    path = Resource.of(target).path(meta["namespace"], "" if method == "POST" else meta["name"])
    bodies = {"POST": target, "PUT": target, "DELETE": {"dryRun": ["All"]}}
    try:
        await client.request(method, path, params={"dryRun": "All"}, body=bodies.get(method))
    except ApiError as error:
        if error.code != 403:
            raise
        return str(error)
    return ""


async def test_the_hub_and_the_agent_write_only_where_they_belong(fleet):
    await fleet.start()
    member = await fleet.member().join()
    await member.configure("version: 1")
    own, theirs = member.hub_namespace, manifest("ConfigMap", "theirs", "default")
    await fleet.client.apply(theirs)
    admin = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
    secrets = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]

    async with Client(Target(fleet.hub.kubeconfig)) as hub:
        # A new policy takes a moment to come into force.
        await eventually(lambda: refusal(hub, "PUT", theirs))
        for allowed in (
            manifest("Namespace", "muster-member-new"),
            manifest("ConfigMap", "new", own),
            manifest("ConfigMap", "new", HUB.namespace),
            manifest("Secret", "new", HUB.namespace),
        ):
            assert await refusal(hub, "POST", allowed) == ""
        for method, target, why in (
            ("POST", manifest("Namespace", "muster-other"), POLICY),
            ("DELETE", manifest("Namespace", HUB.namespace), POLICY),
            ("POST", manifest("ConfigMap", "new", "kube-system"), POLICY),
            ("PUT", theirs, POLICY),
            ("DELETE", theirs, POLICY),
            ("POST", manifest("Role", "muster-member", "default"), POLICY),
            ("POST", manifest("Role", "other", own), POLICY),
            ("DELETE", manifest("RoleBinding", "muster-hub", HUB.namespace), POLICY),
            ("PUT", manifest("Role", "muster-member", own, rules=secrets), "not currently held"),
            ("POST", manifest("RoleBinding", "muster-member", own, roleRef=admin), "not currently"),
            ("POST", manifest("ClusterRoleBinding", "new", roleRef=admin), NO_RULE),
            ("GET", manifest("Secret", "", "kube-system"), NO_RULE),
            ("GET", manifest("Secret", "any", own), NO_RULE),
            ("POST", manifest("Secret", "new", own), NO_RULE),
        ):
            assert why in await refusal(hub, method, target), (method, target)
    assert await fleet.client.delete(Resource.of(theirs), "theirs", "default")

    async with Client(Target(member.kubeconfig)) as agent:
        assert await refusal(agent, "POST", manifest("Secret", "new", AGENT.namespace)) == ""
        assert NO_RULE in await refusal(agent, "GET", manifest("Secret", "", "default"))
        assert NO_RULE in await refusal(agent, "DELETE", manifest("Namespace", AGENT.namespace))
        for kind in ("Pod", "Service", "Endpoints", "Secret", "ConfigMap", "Role"):
            for method in ("POST", "PUT", "DELETE"):
                assert NO_RULE in await refusal(agent, method, manifest(kind, "any", "default"))
