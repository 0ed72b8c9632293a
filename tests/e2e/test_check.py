"""`muster check` on real fleets, with each thing that it checks broken."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from muster_cli.install.hub import HUB
from muster_cli.install.installation import only
from muster_cli.install.member import AGENT
from muster_cli.local import samples
from muster_cli.local.processes import free_port
from muster_hub import names
from muster_hub.api import MemberCluster
from muster_hub.identity.record import Record, secret_name
from muster_kube.models import ConfigMap, Secret
from muster_kube.resource import Metadata, Resource
from muster_proto.certificates import Claim, Role, load_key
from muster_proto.invitation import Invitation
from tests.harness.accounts import create_account
from tests.harness.fleet import MERGE

RBAC = "/apis/rbac.authorization.k8s.io/v1"


class Report:
    def __init__(self, result):
        self.checks = {check["id"]: check for check in result.json["checks"]}
        assert result.code == bool(self.having("failed")) != result.json["ok"], result
        assert all(check["hint"] for check in self.checks.values() if check["findings"])

    def having(self, status):
        return {id_ for id_, check in self.checks.items() if check["status"] == status}

    def says(self, id_):
        return "\n".join(f"{f['subject']}: {f['message']}" for f in self.checks[id_]["findings"])

    def __repr__(self):
        return repr([check for check in self.checks.values() if check["status"] != "passed"])


async def check(fleet, *args):
    return Report(await fleet.muster("check", "-o", "json", *args, check=False))


async def test_a_sound_fleet_passes_and_each_fault_on_the_hub_is_named(fleet, tmp_path):
    await fleet.start()
    one, two = await asyncio.gather(fleet.member(0).join(), fleet.member(1).join())
    viewer = await create_account(fleet.cluster, "checker", tmp_path / "v", role="muster-viewer")
    nowhere = f"127.0.0.1:{free_port()}"
    sound, viewed, misled = await asyncio.gather(
        check(fleet, "--member-context", one.cluster.name),
        check(fleet, "--kubeconfig", viewer.kubeconfig),
        check(fleet, "--hub-address", nowhere),
    )
    assert sound.checks.keys() - sound.having("passed") == {
        "hub-pod",
        "hub-replicas",
        "agent-pod",
    }, sound
    assert (
        viewed.checks.keys() - viewed.having("passed")
        == viewed.having("notChecked")
        == {
            *("hub-crds", "hub-rbac", "hub-policy", "hub-pod", "hub-replicas"),
            "members-enrolments",
            *("members-certificates-valid", "members-certificates-last"),
        }
    )
    assert misled.having("failed") == {"hub-reachable"} and nowhere in misled.says("hub-reachable")

    # Faults that a running hub reports.
    await two.process.kill()
    await one.configure("kinds: [nonsense]")
    await fleet.client.create(MemberCluster(metadata=Metadata(name="expected")))
    await fleet.muster("hub", "rotate-ca", "--timeout", "1ms", check=False)
    settings = await fleet.client.get(ConfigMap, names.SETTINGS_CONFIG_MAP, names.NAMESPACE)
    await fleet.client.patch(settings, {"data": {"addresses": f"{fleet.hub.address} {nowhere}"}})
    await two.until("Healthy", "Unknown")
    await one.until("ConfigApplied", "False")
    troubled = await check(fleet)
    assert troubled.having("failed") == {"members-joined", "members-healthy"}, troubled
    assert troubled.having("warning") == {"members-config", "ca-rotation", "hub-every-address"}
    assert "muster join expected" in troubled.says("members-joined")
    assert two.name in troubled.says("members-healthy") and two.name in troubled.says("ca-rotation")

    # With the hub gone, nothing repairs what is broken next. Installing again puts it all back.
    await fleet.hub.process.stop()
    policy = only(HUB.manifests(), "ValidatingAdmissionPolicyBinding")
    await fleet.client.apply(policy | {"spec": policy["spec"] | {"validationActions": ["Warn"]}})
    await fleet.client.request("DELETE", f"{RBAC}/namespaces/muster-system/roles/muster-hub")
    crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/memberclusters.muster.dev"
    changes = {"spec": {"names": {"categories": ["other"]}}}
    await fleet.client.request("PATCH", crd, body=changes, content_type=MERGE)
    info = await fleet.client.get(ConfigMap, names.INFO_CONFIG_MAP, names.NAMESPACE)
    await fleet.client.patch(info, {"data": {"version": "9.0.0", "addresses": ""}})
    for member, days in ((one, -1), (two, 3)):
        secret = await fleet.client.get(Secret, secret_name(member.name), names.NAMESPACE)
        record = Record.read(member.name, secret)
        holder = replace(record.holder, expires=datetime.now(UTC) + timedelta(days=days))
        await fleet.client.replace(
            replace(secret, data=replace(record, holder=holder).secret().data)
        )
        stored = await member.read()
        figures = replace(stored.status.figures, pod_cidrs=("fd00::/56",))
        changed = replace(stored, status=replace(stored.status, figures=figures))
        await fleet.client.replace(changed, subresource="status")
    try:
        dead, text = await asyncio.gather(check(fleet), fleet.muster("check", check=False))
    finally:
        await fleet.install()
    assert dead.having("failed") == {
        *("hub-crds", "hub-rbac", "hub-policy", "hub-lease", "hub-address"),
        "members-certificates-valid",
    }, dead
    assert dead.having("warning") == {
        *("ca-rotation", "cli-version", "members-versions", "members-cidrs"),
        "members-certificates-last",
    }
    assert {"members-joined", "members-healthy", "members-kinds"} <= dead.having("notChecked")
    assert "    Role muster-hub: it is missing\n    → Run `muster hub install`" in text.out
    assert "hub-lease" in text.error


async def test_a_members_admin_with_no_hub_learns_why_a_join_never_arrived(fleet):
    await fleet.start(relayed=True)
    member = await fleet.member().prepare()
    own = fleet.directory / "own.kubeconfig"
    admin = await create_account(member.cluster, "own-admin", own, role="cluster-admin")
    secret = await member.client.get(Secret, "invitation", AGENT.namespace)
    genuine = Invitation.decode(secret.data["invitation"])

    def look():
        return check(
            fleet, "--kubeconfig", admin.kubeconfig, "--member-context", member.cluster.name
        )

    async def offer(text):
        metadata = Metadata(name="invitation", namespace=AGENT.namespace)
        data = {"invitation": text.encode()}
        await member.client.apply(Secret(metadata=metadata, data=data).manifest())

    # A Deployment whose image cannot be pulled, and an invitation that was cut short.
    deployment = only(AGENT.render(AGENT.options(format=1, image="nothing")), "Deployment")
    template = deployment["spec"]["template"]
    stuck = {"state": {"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}}}
    pod = samples.pod("stuck", AGENT.namespace) | {"spec": template["spec"]}
    pod["metadata"]["labels"] = {"app.kubernetes.io/name": "muster-agent"}
    pod["status"] = {"containerStatuses": [{"name": "muster", **stuck}]}
    await member.client.apply(deployment)
    await samples.create(member.client, pod)
    await offer(genuine.encode()[:-40])
    try:
        report = await look()
    finally:
        await member.client.delete(Resource.of(deployment), "muster-agent", AGENT.namespace)
        await member.client.request("DELETE", f"/api/v1/namespaces/{AGENT.namespace}/pods")
    never = {"agent-enrolled", "agent-standing"}
    assert report.having("failed") == {"agent-pod", "agent-invitation", *never}, report
    assert "Pod stuck: ImagePullBackOff: no such image" in report.says("agent-pod")
    assert "cut short" in report.says("agent-invitation")
    assert "hub-api" in report.having("notChecked")

    lapsed = (await fleet.hub.authority()).issue(
        Claim(Role.INVITATION, member.name),
        load_key(genuine.credentials.key).public_key(),
        now=datetime.now(UTC) - timedelta(days=1),
        lifetime=timedelta(hours=1),
    )
    held = vars(genuine.credentials) | {"certificate": lapsed}
    await offer(Invitation.of(type(genuine.credentials)(**held)).encode())
    assert "the invitation expired" in (await look()).says("agent-invitation")

    await offer(genuine.encode())
    fleet.relay.refuse()
    role = json.loads(await member.client.request("GET", f"{RBAC}/clusterroles/muster-agent"))
    narrowed = role | {
        "rules": [r for r in role["rules"] if "endpointslices" not in r["resources"]]
    }
    await member.client.request("PUT", f"{RBAC}/clusterroles/muster-agent", body=narrowed)
    try:
        member.spawn()
        await member.until_standing("HubUnreachable")
        report = await look()
        assert report.having("failed") == {"agent-rbac", *never}, report
        assert "endpointslices" in report.says("agent-rbac")
        assert fleet.relay.address in report.says("agent-hub-reachable")
        assert "HubUnreachable" in report.says("agent-standing")

        fleet.relay.refuse(False)
        await member.until("Healthy", "False", reason="WatchFailing")
        assert "endpointslices" in (await check(fleet)).says("members-kinds")
    finally:
        await member.client.apply(only(AGENT.manifests(), "ClusterRole"))
    await member.until_standing("Joined", timeout=60)
    report = await look()
    assert report.checks.keys() - report.having("passed") == {"hub-api", "agent-pod"}, report


async def test_a_cluster_that_is_down_or_bare_fails_once_and_passes_nothing_after(fleet, cluster):
    down = fleet.directory / "down.kubeconfig"
    config = {
        "current-context": "down",
        "contexts": [{"name": "down", "context": {"cluster": "down"}}],
        "clusters": [{"name": "down", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}],
    }
    down.write_text(json.dumps(config))
    gone, bare = await asyncio.gather(
        check(fleet, "--kubeconfig", down, "--context", "down", "--member-kubeconfig", down),
        check(fleet, "--context", cluster.name, "--member-context", cluster.name),
    )
    assert (gone.having("failed"), gone.having("passed")) == ({"hub-api", "agent-api"}, set())
    assert bare.having("failed") == {"hub-installed", "agent-installed"}
    assert bare.having("passed") == {"hub-api", "agent-api"}
