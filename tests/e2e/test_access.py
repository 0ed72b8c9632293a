"""The MemberCluster's schema, and the grant that the hub keeps for it."""

import json

import pytest

from muster_hub.api import MemberCluster
from muster_kube.errors import ApiError
from muster_kube.models import Event, Namespace, Role, RoleBinding
from muster_kube.resource import Metadata
from tests.harness.waiting import eventually

GRANT = "muster-member"
EVERYONE = {
    "apiGroup": "rbac.authorization.k8s.io",
    "kind": "Group",
    "name": "system:authenticated",
}


async def granted(fleet):
    await fleet.start()
    member = fleet.member()
    await fleet.client.create(MemberCluster(metadata=Metadata(name=member.name)))
    await member.until("AccessGranted")
    return member


async def test_the_schema_refuses_what_the_hub_could_not_act_on(fleet):
    await fleet.install()

    async def create(name="valid", **spec):
        body = MemberCluster(metadata=Metadata(name=name)).manifest() | {"spec": spec}
        path = MemberCluster.resource.path()
        await fleet.client.request("POST", path, body=body, params={"dryRun": "All"})

    await create("a" * 49, invitation={"secretName": "invitation"})
    for invalid in (
        {"name": "a" * 50},
        {"name": "has.dot"},
        {"configMapName": ""},
        {"deletionPolicy": "Keep"},
        {"invitation": {"secretName": "muster-ca"}},
        {"invitation": {"secretName": "enrolment-edge"}},
        {"invitation": {"secretName": "fine", "ttl": "1m"}},
        {"invitation": {"secretName": "fine", "ttl": "soon"}},
    ):
        with pytest.raises(ApiError) as refusal:
            await create(**invalid)
        assert refusal.value.code == 422, invalid


async def test_every_change_to_the_grant_is_undone(fleet):
    member = await granted(fleet)
    client, namespace = fleet.client, member.hub_namespace

    async def grant():
        role = await client.get(Role, GRANT, namespace)
        binding = await client.get(RoleBinding, GRANT, namespace)
        assert role and binding
        return role.rules, role.metadata.labels, binding.role_ref, binding.subjects

    async def patch(model, changes):
        await client.patch(await client.get(model, GRANT, namespace), changes)

    async def bind_another_role():
        binding = (await client.get(RoleBinding, GRANT, namespace)).manifest()
        binding["metadata"] = {"name": GRANT, "namespace": namespace}
        binding["roleRef"] |= {"kind": "ClusterRole", "name": "view"}
        await fleet.hub.process.stop()
        await client.delete(RoleBinding.resource, GRANT, namespace)
        await client.apply(binding)
        await fleet.hub.start()

    original = await grant()
    [rule] = original[0]
    assert (rule.api_groups, rule.resources, rule.verbs) == (
        ("muster.dev",),
        ("streams",),
        ("connect",),
    )
    wide = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]
    for damage in (
        lambda: client.delete(Role.resource, GRANT, namespace),
        lambda: client.delete(RoleBinding.resource, GRANT, namespace),
        lambda: patch(Role, {"rules": wide}),
        lambda: patch(Role, {"rules": None, "metadata": {"labels": None}}),
        lambda: patch(RoleBinding, {"subjects": [EVERYONE]}),
        bind_another_role,
    ):
        await damage()

        async def restored():
            return await grant() == original

        await eventually(restored, timeout=10)


async def test_a_deleted_namespace_takes_access_away_until_it_is_back(fleet):
    await fleet.start()
    member = await fleet.member().join()
    await fleet.client.delete(Namespace.resource, member.hub_namespace)

    await member.until("AccessGranted", "False", reason="NamespaceTerminating")
    await member.until("Joined", timeout=60)
    await eventually(lambda: member.history("ReadyToJoin") == ["False", "True", "False", "True"])


async def test_kubectl_shows_the_gate_and_each_flip_is_an_event(fleet):
    await fleet.start()
    member = await fleet.member().join()
    as_table = "application/json;as=Table;v=v1;g=meta.k8s.io"
    path = MemberCluster.resource.path(name=member.name)
    table = json.loads(await fleet.client.request("GET", path, accept=as_table))
    names = [column["name"] for column in table["columnDefinitions"]]
    row = dict(zip(names, table["rows"][0]["cells"], strict=True))
    assert [row[name] for name in ("Ready", "Joined", "Healthy", "Pods")] == ["True"] * 3 + [0]
    assert row["Version"] == await member.client.version()

    async def recorded():
        events = await fleet.client.list(
            Event, "default", fields=f"involvedObject.name={member.name}"
        )
        flips = {event.message.partition(":")[0] for event in events}
        return flips >= {f"{each.type} is True" for each in (await member.read()).status.conditions}

    await eventually(recorded)
