"""A bundle's whole life, through the CLI."""

import json

import msgspec

from muster_hub.identity.record import secret_name
from muster_hub.names import NAMESPACE
from muster_kube.models import ConfigMap, Secret
from tests.harness import bundles
from tests.harness.bundles import config_map, data_on
from tests.harness.waiting import eventually


async def test_a_bundle_is_delivered_repaired_changed_rolled_back_and_pruned(fleet):
    await fleet.start()
    member = fleet.member()
    namespace = await member.namespace()
    await member.join("--allow-namespace", namespace, "--label", "region=eu")

    async def apply(command, *args, **data):
        manifest = json.dumps(config_map("settings", namespace, **data)).encode()
        return await fleet.muster("bundle", command, "base", "-f", "-", *args, input=manifest)

    await apply("apply", "--wait", where="${member.labels.region}", shell="${HOME}")
    first = {"where": "eu", "shell": "${HOME}"}
    assert await data_on(member, "settings", namespace) == first

    live = await member.client.get(ConfigMap, "settings", namespace)
    await member.client.patch(live, {"data": {"where": "edited"}})

    async def is_repaired():
        return await data_on(member, "settings", namespace) == first

    await eventually(is_repaired)

    assert "+  where: ${member.x}" in (await apply("diff", where="${member.x}")).out
    await apply("apply", "--wait", where="${member.name}")
    assert await data_on(member, "settings", namespace) == {"where": member.name}
    await fleet.muster("bundle", "rollback", "base", "--wait")
    assert await is_repaired()
    assert (await bundles.until(fleet, "base")).status.revision == 3
    assert await bundles.results(fleet, "base", member) == {
        f"ConfigMap {namespace}/settings": ("Ready", "")
    }
    assert (await fleet.muster("bundle", "list")).out.splitlines()[1].split()[:3] == [
        "base",
        "3",
        "1/1",
    ]

    await fleet.muster("bundle", "delete", "base")
    assert await is_repaired(), "by default nothing is deleted"
    assert "Released on 1" in (await fleet.muster("bundle", "list")).out
    await fleet.muster("bundle", "delete", "base", "--prune")
    assert await data_on(member, "settings", namespace) is None


async def test_a_diff_with_another_namespace_shows_only_what_would_move(fleet):
    await fleet.start()
    await fleet.member().join("--allow-apply")
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    manifests = [role | {"metadata": {"name": "unmoved"}}, config_map("moved", "")]

    async def bundle(*args):
        text = "".join(map(json.dumps, manifests)).encode()
        return (await fleet.muster("bundle", *args, "base", "-f", "-", input=text)).out

    await bundle("apply", "--wait")
    assert await bundle("diff", "-n", "default") == ""
    moved = await bundle("diff", "-n", "other")
    assert "+++ ConfigMap other/moved" in moved and "unmoved" not in moved
    await fleet.muster("bundle", "delete", "base", "--prune")


async def test_a_bundle_nested_deeper_than_python_can_follow_fails_alone(fleet):
    await fleet.start()
    member = fleet.member()
    namespace = await member.namespace()
    await member.join("--allow-namespace", namespace)
    for depth in (150, 5000):
        deep = config_map("deep", namespace) | {"spec": msgspec.Raw("[" * depth + "]" * depth)}
        await bundles.put(fleet, f"deep-{depth}", deep)
        await bundles.until(fleet, f"deep-{depth}", "Failed", saying="The limit is 100 levels")
    await fleet.hub.process.stop()
    await fleet.hub.start()
    await bundles.put(fleet, "plain", config_map("plain", namespace))
    await bundles.until(fleet, "plain")
    assert "deep-5000" in (await fleet.muster("bundle", "list")).out
    await fleet.muster("bundle", "delete", "deep-5000")


async def test_a_damaged_enrolment_is_named_and_holds_no_bundle_up(fleet):
    await fleet.start()
    member = fleet.member()
    namespace = await member.namespace()
    await member.join("--allow-namespace", namespace)
    await bundles.put(fleet, "plain", config_map("plain", namespace))
    await bundles.until(fleet, "plain")
    await member.patch(deletionPolicy="Retain")
    await fleet.muster("leave", member.name)
    record = await fleet.client.get(Secret, secret_name(member.name), NAMESPACE)
    await fleet.client.patch(record, {"stringData": {"enrolment.json": "{"}})

    await bundles.put(fleet, "plain", config_map("plain", namespace, v="2"))
    await bundles.until(fleet, "plain", "NoMembers")
    assert "is damaged" in await fleet.fails("invite", member.name)
