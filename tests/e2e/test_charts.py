"""The Helm charts: the same objects as the command gives, and a fleet made without the command."""

import json

import pytest
import yaml

from muster_cli.install.credentials import write_kubeconfig
from muster_cli.install.hub import HUB
from muster_cli.install.installation import OPTIONS_ANNOTATION, only
from muster_cli.install.member import AGENT
from muster_hub.api import MemberCluster
from muster_kube.models import Namespace, Secret
from muster_kube.resource import Metadata
from tests.harness.fleet import Fleet
from tests.harness.tools import Helm, Tool, objects
from tests.harness.waiting import eventually

IMAGE = "registry.example/muster:1"
PULLING = {"image": IMAGE, "imagePullSecrets": ["a", "b"]}
PULL_FLAGS = f"--image={IMAGE} --image-pull-secret=a --image-pull-secret=b"
SEVERAL = {"replicas": 3, "database": {"secretName": "db"}}
SEVERAL_FLAGS = "--replicas=3 --database-secret=db"
POD_VALUES = PULLING | {
    "resources": {"requests": {"cpu": "1"}, "limits": {"memory": "2Gi"}},
    "nodeSelector": {"infra": ""},
    "tolerations": [{"key": "dedicated", "operator": "Exists"}],
    "proxy": {"httpsProxy": "http://proxy.example:3128", "noProxy": ".example"},
}


@pytest.fixture(scope="module")
async def own_cluster(planes):
    [cluster] = await planes.start("charts")
    yield cluster
    await cluster.stop()


@pytest.fixture
async def fleet(own_cluster, tmp_path):
    """The one cluster is both hub and member."""
    async with Fleet(tmp_path, own_cluster, [own_cluster]) as fresh:
        yield fresh


@pytest.fixture
async def helm(find_programs, own_cluster, tmp_path):
    return Helm((await find_programs("helm"))["helm"], tmp_path, own_cluster)


@pytest.fixture
async def kubectl(find_programs, own_cluster, tmp_path):
    return Tool((await find_programs("kubectl"))["kubectl"], tmp_path, own_cluster)


@pytest.mark.parametrize(
    ("chart", "command", "values"),
    [
        ("hub", f"hub install --image={IMAGE}", {"image": IMAGE}),
        (
            "hub",
            "hub install --external --existing-ca --address=hub.example:443 --address=[::1]:7443",
            {"external": True, "existingCA": True, "addresses": ["hub.example:443", "[::1]:7443"]},
        ),
        (
            "hub",
            f"hub install {PULL_FLAGS} --service-type=NodePort --node-port=30443"
            " --service-annotation=internal=true",
            PULLING
            | {
                "service": {
                    "type": "NodePort",
                    "nodePort": 30443,
                    "annotations": {"internal": "true"},
                }
            },
        ),
        (
            "hub",
            f"hub install --image={IMAGE} --database-secret=db --database-key=uri",
            {"image": IMAGE, "database": {"secretName": "db", "key": "uri"}},
        ),
        ("hub", f"hub install {PULL_FLAGS} {SEVERAL_FLAGS}", PULLING | SEVERAL),
        ("hub", f"hub install --external {SEVERAL_FLAGS}", {"external": True} | SEVERAL),
        ("member", f"join edge {PULL_FLAGS}", PULLING),
        ("member", "join edge --external", {"external": True}),
        ("member", "join edge --external --allow-apply", {"external": True, "allowApply": True}),
        (
            "member",
            "join edge --external --enable-services",
            {"external": True, "enableServices": True},
        ),
        (
            "member",
            "join edge --external --allow-namespace=shop --allow-namespace=web",
            {"external": True, "allowNamespaces": ["web", "shop", "web"]},
        ),
        (
            "member",
            "join edge --external --allow-read=widgets.example.com,configmaps"
            " --allow-read=jobs.batch --allow-read=configmaps",
            {
                "external": True,
                "allowRead": ["widgets.example.com", "configmaps", "jobs.batch", "configmaps"],
            },
        ),
    ],
)
async def test_the_chart_and_the_command_give_the_same_objects(fleet, helm, chart, command, values):
    def in_order(result):
        found = filter(None, yaml.load_all(result.out, yaml.CSafeLoader))
        return sorted(
            found,
            key=lambda m: (m["kind"], m["metadata"].get("namespace", ""), m["metadata"]["name"]),
        )

    printed = in_order(await fleet.muster(*command.split(), "--dry-run"))
    account = only(printed, "ServiceAccount")
    # Helm keeps a release's values itself.
    assert account["metadata"].pop("annotations").keys() == {OPTIONS_ANNOTATION}
    rendered = in_order(await helm.chart("template", chart, values))
    notes = only(rendered, "ServiceAccount")["metadata"].pop("annotations", {})
    assert all(note.startswith("definitions.muster.dev/") for note in notes)
    assert rendered == printed


@pytest.mark.parametrize(
    ("chart", "values", "saying"),
    [
        ("hub", {}, "set image=IMAGE"),
        ("hub", PULLING | {"adresses": []}, "adresses"),
        ("hub", PULLING | {"service": {"port": 443}}, "port"),
        ("hub", PULLING | {"addresses": ["hub.example"]}, "addresses"),
        ("hub", PULLING | {"replicas": 2}, "several replicas need a database"),
        ("hub", PULLING | {"replicas": 0}, "replicas"),
        ("hub", PULLING | {"database": {"secretName": "postgresql://db/muster"}}, "secretName"),
        ("hub", PULLING | SEVERAL | {"volume": {"emptyDir": {}}}, "nothing on a volume"),
        ("member", PULLING | {"existingCA": True}, "existingCA"),
        ("member", PULLING | {"allowNamespaces": ["muster-agent"]}, "allowNamespaces"),
        ("member", PULLING | {"invitationSecret": "identity"}, "invitationSecret"),
        *(
            ("member", PULLING | {"allowRead": [name]}, "allowRead")
            for name in ("secrets", "secrets.", "secrets.v1", "*", "*.batch", "jobs.*", "pods/log")
        ),
    ],
)
async def test_values_that_would_be_ignored_or_do_harm_are_refused(helm, chart, values, saying):
    result = await helm.chart("template", chart, values, check=False)
    assert result.code
    assert saying in result.err


async def test_a_fleet_is_made_with_no_command_and_outlives_its_releases(fleet, helm, kubectl):
    client, member = fleet.client, fleet.member()
    hub_values = {"external": True, "addresses": [fleet.hub.address]}
    member_values = POD_VALUES | {"invitationSecret": "from-hub"}

    async def deployed_pod(installation):
        where = "--namespace", installation.namespace, "--output=json"
        found = (await kubectl("get", "deployment", installation.account, *where)).json
        pod = found["spec"]["template"]["spec"]
        trial = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": pod}
        restricted = "--namespace", AGENT.namespace
        await kubectl("create", "--dry-run=server", "-f-", *restricted, input=json.dumps(trial))
        return pod

    async def credit(daemon, installation):
        account, namespace = installation.account, installation.namespace
        await write_kubeconfig(client, daemon.kubeconfig, account=account, namespace=namespace)

    async def start():
        await credit(fleet.hub, HUB)
        await fleet.hub.start()
        await credit(member, AGENT)
        member.spawn(dict([(await deployed_pod(AGENT))["containers"][0]["args"][-1].split("=")]))

    # One release lives in its chart's namespace, and the other makes its own from outside.
    inside = "--namespace", HUB.namespace
    await helm.chart("install", "hub", hub_values, *inside, "--create-namespace")
    await helm.chart("install", "member", member_values)
    await start()
    await member.until_standing("NoInvitation")

    spec = {"spec": {"invitation": {"secretName": "for-edge"}}}
    await client.apply(MemberCluster(metadata=Metadata(name=member.name)).manifest() | spec)
    written = await eventually(lambda: client.get(Secret, "for-edge", HUB.namespace))
    copy = Metadata(name="from-hub", namespace=AGENT.namespace)
    await client.create(Secret(metadata=copy, data=written.data))
    await member.until("Joined")
    authority, key = await fleet.hub.authority(), (await member.membership()).key
    assert "Helm release hub" in await fleet.fails("hub", "install")
    assert "Helm release member" in await fleet.fails("member", "uninstall")

    claim = {"persistentVolumeClaim": {"claimName": "inventory"}}
    in_cluster = {"external": False, "volume": claim, "service": {"class": "example.com/lb"}}
    await helm.chart("upgrade", "hub", hub_values | POD_VALUES | in_cluster, *inside)
    await helm.chart("upgrade", "member", {}, "--reuse-values")
    assert "kind: Namespace" in (await helm("get", "manifest", "member")).out
    service = (await kubectl("get", "service", "muster-hub", *inside, "--output=json")).json
    assert service["spec"]["loadBalancerClass"] == "example.com/lb"
    pods = await deployed_pod(HUB), await deployed_pod(AGENT)
    assert {"name": "data", **claim} in pods[0]["volumes"]
    for pod in pods:
        [container] = pod["containers"]
        assert pod["tolerations"] == POD_VALUES["tolerations"]
        assert pod["nodeSelector"] == {"kubernetes.io/os": "linux", "infra": ""}
        assert container["resources"]["limits"] == {"memory": "2Gi"}
        assert container["resources"]["requests"].keys() == {"cpu", "memory"}
        env = {each["name"]: each["value"] for each in container["env"]}
        assert env["HTTPS_PROXY"] == env["https_proxy"] == "http://proxy.example:3128"
        assert env["NO_PROXY"] == env["no_proxy"] == "$(KUBERNETES_SERVICE_HOST),.example"

    budgets = "get", "poddisruptionbudgets", *inside, "--output=name"
    deployed = hub_values | POD_VALUES | in_cluster
    await helm.chart("upgrade", "hub", deployed | SEVERAL | {"volume": {}}, *inside)
    variables = {each["name"] for each in (await deployed_pod(HUB))["containers"][0]["env"]}
    assert variables >= {"MUSTER_DATABASE_URL", "HTTPS_PROXY"}
    assert "muster-hub" in (await kubectl(*budgets)).out
    await helm.chart("upgrade", "hub", deployed, *inside)
    assert await deployed_pod(HUB) == pods[0]
    assert not (await kubectl(*budgets)).out

    for daemon in fleet.hub, member:
        await daemon.process.kill()
    await helm("uninstall", "hub", *inside)
    await helm("uninstall", "member")
    ours = "--selector=app.kubernetes.io/part-of=muster", "--all-namespaces", "--output=name"
    left = await kubectl("get", "crd,ns,clusterrole,sa,deployment,service", *ours)
    assert {line.partition("/")[0].partition(".")[0] for line in left.out.split()} == {
        "customresourcedefinition",
        "namespace",
    }
    assert not (await client.get(Namespace, AGENT.namespace)).metadata.deletion_timestamp

    # To a release of another name, the namespace is one that was already there.
    await helm.chart("install", "hub", hub_values, *inside)
    await helm.chart("install", "member", member_values, release="again")
    await start()
    await eventually(lambda: member.metric("muster_agent_connected"))
    await member.until("Healthy")
    assert await fleet.hub.authority() == authority
    assert (await member.membership()).key == key
    assert member.log.count('"enrolled"') == 1


@pytest.mark.parametrize(("chart", "values"), [("hub", {}), ("member", {"enableServices": True})])
async def test_what_holds_the_fleets_state_is_safe_from_a_prune(helm, chart, values):
    rendered = objects((await helm.chart("template", chart, PULLING | values)).out)
    lasting = [
        m for m in rendered.values() if m["kind"] in ("Namespace", "CustomResourceDefinition")
    ]
    assert lasting
    for manifest in lasting:
        assert manifest["metadata"]["annotations"] == {
            "helm.sh/resource-policy": "keep",
            "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
            "kustomize.toolkit.fluxcd.io/prune": "disabled",
        }
