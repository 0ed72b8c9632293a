"""What a member's agent writes for a bundle, and what it leaves alone."""

import json
import secrets

import pytest

from muster_hub.bundles.api import Bundle
from muster_kube.client import Client
from muster_kube.errors import ApiError
from muster_kube.models import ConfigMap
from muster_kube.resource import Resource
from tests.harness.bundles import config_map, data_on, put, results, until
from tests.harness.delivery import (
    caught_up,
    edit,
    is_write,
    job_completion,
    read,
    uids,
    until_data,
    until_ledger,
)
from tests.harness.fleet import MERGE
from tests.harness.relay import ApiRelay
from tests.harness.waiting import eventually


def manifest(api_version, kind, name, namespace="", **rest):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest}


def widgets(group):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
    return manifest(*kind, f"widgets.{group}", spec=spec)


async def test_drift_is_undone_with_or_without_the_hub_and_nothing_else_is_written(fleet):
    await fleet.start()
    member = await fleet.member().prepare("--allow-apply")
    ns = f"kept-{secrets.token_hex(4)}"
    group, declared = f"{ns}.example", {"a": "1"}
    limits = {"limits": [{"type": "Container", "max": {"cpu": "1000m"}}]}
    async with ApiRelay(member.cluster) as relay:
        relayed = relay.kubeconfig(member.kubeconfig, fleet.directory / "relayed")
        member.spawn(kubeconfig=relayed)
        await put(
            fleet,
            "base",
            manifest(f"{group}/v1", "Widget", "one", ns, spec={"size": 1}),
            config_map("settings", ns, **declared),
            manifest("v1", "LimitRange", "limits", ns, spec=limits),
            widgets(group),
            manifest("v1", "Namespace", ns),
        )
        await until(fleet, "base")
        order = [each.resource for each in relay.seen(is_write) if ns in each.path]
        assert sorted(order[:2]) == ["customresourcedefinitions", "namespaces"]
        assert sorted(order[2:]) == ["configmaps", "limitranges", "widgets"]
        stored = await read(member, f"/api/v1/namespaces/{ns}/limitranges/limits")
        assert stored["spec"]["limits"][0]["max"] == {"cpu": "1"}

        await caught_up(fleet, member, ns)
        relay.requests.clear()
        await edit(member, "settings", ns, {"data": {"undeclared": "stays"}}, by="autoscaler")
        await member.process.stop()
        member.spawn(kubeconfig=relayed)
        await caught_up(fleet, member, ns)
        await fleet.hub.process.stop()
        await fleet.hub.start()
        await caught_up(fleet, member, ns)
        assert relay.seen(is_write) == []

        await fleet.hub.process.stop()
        await edit(member, "settings", ns, {"data": {"a": "2"}, "metadata": {"labels": None}})
        await until_data(member, "settings", ns, declared | {"undeclared": "stays"})
        await member.client.delete(ConfigMap.resource, "settings", ns)
        await until_data(member, "settings", ns, declared)
        await member.process.kill()
        await edit(member, "settings", ns, {"data": {"a": None}})
        member.spawn(kubeconfig=relayed)
        await until_data(member, "settings", ns, declared)
    await member.client.delete(Resource.of(widgets(group)), f"widgets.{group}")


async def test_only_what_is_musters_is_written_and_each_failure_is_its_objects_own(fleet):
    await fleet.start()
    member = fleet.member()
    ns = await member.namespace()
    await member.join("--allow-namespace", ns)
    theirs, ours = {"by": "them"}, {"by": "us"}

    copy = config_map("copy", ns, **theirs)
    copy["metadata"]["labels"] = {"muster.dev/bundle": "base"}
    for each in (config_map("foreign", ns, **theirs), copy):
        await member.client.apply(each, manager="them")
    wanted = [config_map(name, ns, **ours) for name in ("foreign", "copy")]
    await put(fleet, "base", *wanted, prune=True)
    await until(fleet, "base", "Failed", saying="is not Muster's")
    await put(fleet, "base", prune=True)
    await until(fleet, "base")
    assert [await data_on(member, name, ns) for name in ("foreign", "copy")] == [theirs, theirs]
    before = await uids(member, ns)
    await put(fleet, "base", wanted[0], adopt=True, prune=True)
    await until(fleet, "base")
    assert await data_on(member, "foreign", ns) == ours

    await put(fleet, "rival", config_map("foreign", ns, by="rival"), adopt=True)
    await until(fleet, "rival", "Failed", saying="the bundle base has it too")
    assert await data_on(member, "foreign", ns) == ours
    await put(fleet, "base", prune=True)
    await until(fleet, "rival")
    await until_ledger(member, "base", lambda ledger: not ledger.holdings)
    assert await data_on(member, "foreign", ns) == {"by": "rival"}
    assert await uids(member, ns) == before

    custom = {"metadata": {"annotations": {"muster.dev/custom": "true"}}, "data": theirs}
    await edit(member, "foreign", ns, custom)
    await put(fleet, "rival", config_map("foreign", ns, by="newer"), adopt=True)
    await until(fleet, "rival")
    assert (await results(fleet, "rival", member))[f"ConfigMap {ns}/foreign"][0] == "Custom"
    assert await data_on(member, "foreign", ns) == theirs
    await edit(member, "foreign", ns, {"metadata": {"annotations": None}})
    await until_data(member, "foreign", ns, {"by": "newer"})

    async def fight():
        await edit(member, "foreign", ns, {"data": theirs}, by="other-operator")
        failures = (await fleet.client.get(Bundle, "rival")).status.failures
        return any("other-operator keeps undoing" in each.message for each in failures)

    await eventually(fight)

    await put(fleet, "mixed", config_map("frozen", ns, v="1") | {"immutable": True})
    await until(fleet, "mixed")
    await put(
        fleet,
        "mixed",
        config_map("frozen", ns, v="2") | {"immutable": True},
        config_map("invalid", ns) | {"data": {"not a key": ""}},
        config_map("forbidden", "default"),
        manifest("nobody.example/v1", "Gadget", "unserved", ns),
        config_map("large", ns, text="x" * 900_000),
        config_map("fine", ns),
    )
    await until(fleet, "mixed", "Failed")
    shown = {id.partition("/")[2]: r for id, r in (await results(fleet, "mixed", member)).items()}
    assert shown.pop("large") == shown.pop("fine") == ("Ready", "")
    reasons = {
        "frozen": "immutable",
        "invalid": "not a key",
        "forbidden": "--allow-namespace default",
        "unserved": "does not serve",
    }
    assert {name: (state, reasons[name] in why) for name, (state, why) in shown.items()} == (
        dict.fromkeys(reasons, ("Failed", True))
    )


async def test_the_members_admin_sets_the_limit_and_has_a_brake(fleet):
    await fleet.start()
    member = await fleet.member().join()
    ns = await member.namespace()

    async def admin(*args):
        return await fleet.muster("member", *args, "--context", member.cluster.name)

    async def offer(version):
        account = manifest("v1", "ServiceAccount", f"robot-{version}", ns)
        await put(fleet, "narrow", config_map("settings", ns, v=version))
        await put(fleet, "wide", account)

    hint = f"muster join {member.name} --member-context CONTEXT"
    await offer("1")
    await until(fleet, "narrow", "Failed", saying=f"{hint} --allow-namespace {ns}")
    assert await uids(member, ns) == {}

    await admin("upgrade", "--allow-namespace", ns)
    await offer("2")
    await until(fleet, "narrow")
    await until(fleet, "wide", "Failed", saying=f"{hint} --allow-apply")

    assert "cluster-admin" in (await admin("upgrade", "--allow-apply")).err
    await offer("3")
    await until(fleet, "wide")
    await put(fleet, "inside", config_map("paused", "muster-agent"))
    await until(fleet, "inside", "Failed", saying="nothing may be delivered into muster-agent")
    assert await data_on(member, "paused", "muster-agent") is None
    twice = (manifest("v1", "Namespace", ns, namespace) for namespace in ("a", "b"))
    await put(fleet, "twice", *twice, adopt=True)
    await until(fleet, "twice", "Failed", saying="twice")

    await admin("pause")
    await put(fleet, "new", config_map("new", ns, v="1"))
    await until(fleet, "new", "RollingOut", saying="muster member resume")
    await edit(member, "settings", ns, {"data": {"v": "by hand"}})
    await until(fleet, "narrow", "RollingOut", saying="muster member resume")
    assert await data_on(member, "settings", ns) == {"v": "by hand"}
    assert await data_on(member, "new", ns) is None
    await admin("resume")
    await until_data(member, "settings", ns, {"v": "3"})
    await until_data(member, "new", ns, {"v": "1"})

    await admin("upgrade", "--no-allow-apply", "--allow-namespace", f"{ns}-")
    await offer("4")
    await until(fleet, "narrow", "Failed", saying="--allow-namespace")
    await until(fleet, "wide", "Failed", saying="--allow-apply")

    await member.process.stop()
    member.spawn()
    await put(fleet, "narrow")
    assert (await until(fleet, "narrow")).status.left_behind == 1, "to release needs no right"
    assert await data_on(member, "settings", ns) == {"v": "3"}


async def test_an_apply_at_version_1_creates_an_absent_object_and_conflicts_with_any_other(cluster):
    name = f"pinned-{secrets.token_hex(4)}"
    definition = widgets(f"{name}.example")
    async with Client(cluster.target) as client:
        await client.apply(definition)

        async def is_served():
            try:
                return await client.request("GET", f"/apis/{name}.example/v1/widgets")
            except ApiError:
                return False

        await eventually(is_served)
        for kind in (("v1", "ConfigMap"), (f"{name}.example/v1", "Widget")):
            new = manifest(*kind, name, "default")
            new["metadata"]["resourceVersion"] = "1"
            assert json.loads(await client.apply(new))["metadata"]["uid"]
            with pytest.raises(ApiError) as refused:
                await client.apply(new)
            assert refused.value.code == 409
            await client.delete(Resource.of(new), name, "default")
        await client.delete(Resource.of(definition), definition["metadata"]["name"])


async def test_a_new_custom_resource_is_not_ready_before_its_controller_could_speak(fleet):
    await fleet.start()
    member = await fleet.member().join("--allow-apply")
    ns = await member.namespace()
    definition = widgets(group := f"{ns}.example")
    definition["spec"]["versions"][0]["subresources"] = {"status": {}}
    await put(fleet, "base", definition, manifest(f"{group}/v1", "Widget", "one", ns))
    await until(fleet, "base", "RollingOut", saying="waiting for its first status")
    await until(fleet, "base")

    status = {"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "Cold"}]}}
    await member.client.apply(
        manifest(f"{group}/v1", "Widget", "one", ns) | status, subresource="status"
    )
    await until(fleet, "base", "RollingOut", saying="Ready is False: Cold")
    await member.client.delete(Resource.of(definition), f"widgets.{group}")


async def test_a_finished_job_runs_once_and_a_pause_reaches_a_member_that_cannot_be_rendered(fleet):
    await fleet.start()
    member = await fleet.member().join("--allow-apply")
    ns = await member.namespace()
    pod = {"restartPolicy": "Never", "containers": [{"name": "run", "image": "run"}]}
    job = manifest("batch/v1", "Job", "once", ns, spec={"template": {"spec": pod}})
    await put(fleet, "base", job, config_map("settings", ns, a="1"))
    await until(fleet, "base", "RollingOut", saying="Complete")
    path, now = f"/apis/batch/v1/namespaces/{ns}/jobs/once", "2030-01-01T00:00:00Z"
    ended = await job_completion(member)
    status = {"status": {"startTime": now, "completionTime": now, "conditions": ended}}
    await member.client.request("PATCH", f"{path}/status", body=status, content_type=MERGE)
    await until(fleet, "base")
    await member.client.request("DELETE", path, body={"propagationPolicy": "Background"})

    async def shows(name, expected):
        return (await results(fleet, "base", member))[name] == expected

    removed = "Ready", "it has completed, and been removed"
    await eventually(lambda: shows(f"Job.batch {ns}/once", removed))
    assert await member.client.fetch(dict, path) is None

    await put(fleet, "base", config_map("settings", ns, a="${member.labels.none}"))
    await until(fleet, "base", "Failed")
    await fleet.muster("bundle", "pause", "base")

    async def an_edit_stays():
        await edit(member, "settings", ns, {"data": {"a": "2"}})
        return (await results(fleet, "base", member))[f"ConfigMap {ns}/settings"][0] == "Paused"

    await eventually(an_edit_stays)
    assert await data_on(member, "settings", ns) == {"a": "2"}


async def test_a_renumbered_port_of_a_service_is_restored_beside_the_ports_of_others(fleet):
    await fleet.start()
    member = await fleet.member().join("--allow-apply")
    ns = await member.namespace()
    path, http = f"/api/v1/namespaces/{ns}/services/web", {"name": "http", "port": 80}
    await put(fleet, "web", manifest("v1", "Service", "web", ns, spec={"ports": [http]}))
    await until(fleet, "web")
    ports = [http | {"port": 81}, {"name": "mesh", "port": 15000}]
    await member.client.request("PATCH", path, body={"spec": {"ports": ports}}, content_type=MERGE)

    async def is_restored():
        found = (await read(member, path))["spec"]["ports"]
        return {port["name"]: port["port"] for port in found} == {"http": 80, "mesh": 15000}

    await eventually(is_restored)
