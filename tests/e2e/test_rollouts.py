"""Stages, readiness and refusals, on real clusters."""

import asyncio
import json
from datetime import UTC, datetime

import pytest
import yaml

from muster_cli.client import Fleet
from muster_hub import names
from muster_hub.bundles.api import Bundle
from muster_hub.bundles.history import ControllerRevision
from muster_kube.errors import ApiError
from tests.harness import bundles
from tests.harness.accounts import create_account
from tests.harness.bundles import config_map, data_on
from tests.harness.delivery import job_completion
from tests.harness.fleet import MERGE
from tests.harness.tools import ROOT, Tool
from tests.harness.waiting import eventually

EXAMPLE = ROOT / "docs/examples/bundle.yaml"


async def test_the_manuals_example_goes_stage_by_stage_over_a_restart_and_a_failure(
    fleet, tmp_path
):
    assert EXAMPLE.read_text() in (ROOT / "docs/bundles.md").read_text()
    await fleet.start()
    canary, production = fleet.member(0), fleet.member(1)
    grant = "--allow-namespace", "default"
    await asyncio.gather(canary.join(*grant, "--label", "ring=canary"), production.join(*grant))

    async def levels():
        found = [await data_on(each, "shop-settings", "default") for each in (canary, production)]
        return [data and data["logLevel"] for data in found]

    began = datetime.now(UTC)
    await fleet.muster("bundle", "apply", "shop", "-f", EXAMPLE)
    await bundles.until(fleet, "shop", "Soaking")
    await fleet.hub.process.stop()
    await fleet.hub.start()
    await bundles.until(fleet, "shop", "AwaitingApproval", timeout=60)
    assert (datetime.now(UTC) - began).total_seconds() >= 5
    assert await levels() == ["debug", None]

    viewer = await create_account(fleet.cluster, "onlooker", tmp_path / "v", role="muster-viewer")
    as_viewer = "--kubeconfig", viewer.kubeconfig
    status, listed, pending, refused = await asyncio.gather(
        fleet.muster("bundle", "status", "shop", *as_viewer),
        fleet.muster("bundle", "list", *as_viewer),
        fleet.muster("bundle", "diff", "shop", *as_viewer),
        fleet.fails("bundle", "approve", "shop", *as_viewer),
    )
    assert "muster bundle approve shop production" in status.out
    row = "shop 1 1/2 1 0 production AwaitingApproval"
    assert listed.out.splitlines()[1].split() == row.split()
    assert f"=== {production.name}\n" in pending.out and canary.name not in pending.out
    assert "forbidden" in refused
    await fleet.muster("bundle", "approve", "shop")
    await bundles.until(fleet, "shop", timeout=60)
    assert await levels() == ["debug", "info"]

    broken = json.dumps(config_map("shop-settings", "default", **{"no key": ""})).encode()
    await fleet.muster("bundle", "apply", "shop", "-f", "-", input=broken)
    halted = await bundles.until(fleet, "shop", "Failed", saying=canary.name)
    assert (halted.status.stage, halted.status.members.updated) == ("canary", 1)
    await fleet.muster("bundle", "rollback", "shop", "--wait")
    assert await levels() == ["debug", "info"]
    kept = await fleet.client.request("GET", ControllerRevision.resource.path(names.NAMESPACE))
    assert sorted(each["revision"] for each in json.loads(kept)["items"]) == [2, 3]

    await fleet.muster("bundle", "delete", "shop", "--prune", "--no-wait")
    await bundles.until(fleet, "shop", "AwaitingApproval")
    assert await levels() == [None, "info"]
    await fleet.muster("bundle", "approve", "shop", "production")

    async def is_gone():
        return await fleet.client.get(Bundle, "shop") is None

    await eventually(is_gone)
    assert await levels() == [None, None]


def workload(api_version, kind, namespace, spec, **pod):
    template = {
        "metadata": {"labels": {"app": kind}},
        "spec": {"containers": [{"name": "main", "image": "example.invalid/main"}], **pod},
    }
    metadata = {"name": "web", "namespace": namespace}
    head = {"apiVersion": api_version, "kind": kind, "metadata": metadata}
    return head | {"spec": spec | {"template": template}}


async def test_ready_waits_for_workloads_and_a_pause_holds_changes_but_not_deletion(
    fleet, find_programs, tmp_path
):
    await fleet.start()
    kubectl = Tool((await find_programs("kubectl"))["kubectl"], tmp_path, fleet.cluster)
    member = fleet.member()
    namespace = await member.namespace()
    await member.join("--allow-apply")
    workloads = (
        workload(
            "apps/v1", "Deployment", namespace, {"selector": {"matchLabels": {"app": "Deployment"}}}
        ),
        workload("batch/v1", "Job", namespace, {}, restartPolicy="Never"),
    )

    async def report(group, plural, **status):
        path = f"/apis/{group}/v1/namespaces/{namespace}/{plural}/web/status"
        await member.client.request("PATCH", path, body={"status": status}, content_type=MERGE)

    await bundles.put(fleet, "web", *workloads, config_map("settings", namespace, version="1"))
    await bundles.until(fleet, "web", "RollingOut", saying="Deployment.apps")
    stuck = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    await report("apps", "deployments", observedGeneration=1, conditions=[stuck])
    await kubectl("wait", "bundle/web", "--for=condition=Failed")
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 1)
    await report("apps", "deployments", conditions=None, **counts)
    await bundles.until(fleet, "web", "RollingOut", saying="Job.batch")
    now = f"{datetime.now(UTC):%FT%TZ}"
    ended = await job_completion(member)
    await report("batch", "jobs", conditions=ended, startTime=now, completionTime=now, succeeded=1)
    await kubectl("wait", "bundle/web", "--for=condition=Ready")

    await fleet.muster("bundle", "pause", "web")
    await bundles.put(fleet, "web", *workloads, config_map("settings", namespace, version="2"))
    assert (await bundles.until(fleet, "web", "Paused")).status.members.updated == 0
    assert await data_on(member, "settings", namespace) == {"version": "1"}
    await fleet.muster("bundle", "resume", "web")
    resumed = await bundles.until(fleet, "web")
    assert await data_on(member, "settings", namespace) == {"version": "2"}

    client = Fleet(fleet.cluster.target.kubeconfig, fleet.cluster.name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", fleet.environment["XDG_CACHE_HOME"])
        assert [each.number for each in await client.revisions("web")] == [1, 2]

    left_over = {"annotations": {names.PRUNE_ANNOTATION: "true"}}
    await fleet.client.patch(resumed, {"metadata": left_over, "spec": {"paused": True}})
    await fleet.muster("bundle", "delete", "web")
    assert await data_on(member, "settings", namespace) == {"version": "2"}


async def test_the_schema_refuses_what_could_not_work(fleet):
    await fleet.install()
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}}
    unknown_operator = {"memberSelector": {"matchExpressions": [{"key": "a", "operator": "Is"}]}}
    example = yaml.safe_load(EXAMPLE.read_text())
    for spec, why in (
        ({"manifests": [secret]}, "a Secret is refused"),
        ({"manifests": [{"apiVersion": "v1", "kind": "List", "items": [secret]}]}, "a List is"),
        ({"manifests": [{"apiVersion": "v1"}]}, "kind: Required"),
        ({"stages": [{"name": "a"}, {"name": "a"}]}, "a name of its own"),
        ({"stages": [{"name": "rest"}]}, "implicit stage"),
        ({"stages": [{"name": "a", "soak": "soon"}]}, "soak"),
        *(({"stages": [{"name": "a", "maxUnavailable": n}]}, "maxUn") for n in (0, "0%", "3")),
        (unknown_operator, "operator"),
    ):
        with pytest.raises(ApiError, match=why):
            await fleet.client.apply(example | {"spec": spec}, manager="test")

    misspelt = json.dumps(example | {"spec": {"memberSelecter": {}}})
    for text, why in ((json.dumps(secret), "Secret key is refused"), (misspelt, "no field")):
        assert why in await fleet.fails("bundle", "apply", "shop", "-f", "-", input=text.encode())
    odd = json.dumps(example | {"spec": unknown_operator}).encode()
    assert "operator" in await fleet.fails("bundle", "diff", "shop", "-f", "-", input=odd)
    assert await fleet.client.get(Bundle, "shop") is None
