"""What a newcomer meets before the first member has joined."""

import json

import pytest

from muster_cli.errors import Failure, explained
from muster_cli.fleet import hub
from muster_cli.install.hub import install
from muster_hub import names
from muster_kube.client import Client
from muster_kube.errors import KubeError
from muster_kube.kubeconfig import Target
from muster_kube.models import Namespace


@pytest.fixture(scope="module")
async def old(planes):
    """Like Kubernetes 1.29, it serves no admission policies."""
    flags = [
        "--runtime-config=admissionregistration.k8s.io/v1/validatingadmissionpolicies=false",
        "--disable-admission-plugins=ValidatingAdmissionPolicy",
    ]
    [cluster] = await planes.start("no-policies", controllers=False, flags=flags)
    yield cluster
    await cluster.stop()


async def test_a_cluster_too_old_for_the_hub_is_left_as_it_was(old):
    with pytest.raises(Failure, match=r"Kubernetes 1\.30 or later"):
        await install(old.target, {"image": ""}, {}, None)
    async with Client(old.target) as client:
        assert await client.get(Namespace, names.NAMESPACE) is None


async def test_a_wrong_server_entry_names_what_to_correct(old, tmp_path):
    context = old.target.resolve()
    for change, advice in (
        ({"tls-server-name": "other.invalid"}, "CA and tls-server-name"),
        ({"server": old.server.replace("https", "http")}, "expects https://"),
        ({"server": f"{old.server}/prefix"}, "no Kubernetes API at"),
    ):
        entries = {
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": context.cluster | change}],
            "users": [{"name": "it", "user": context.user}],
        }
        (file := tmp_path / "kubeconfig").write_text(json.dumps(entries))
        with pytest.raises((Failure, KubeError)) as raised:
            async with Client(Target(file, "it")) as client:
                await hub.require_installed(client)
        assert advice in str(explained(raised.value))


async def test_a_join_waits_for_a_hub_that_is_still_starting(fleet):
    await fleet.install()
    member = fleet.member()
    joining = await fleet.spawn("join", member.name, *member.join_args)
    assert b"Waiting for the hub to start" in await joining.stderr.readline()
    await fleet.hub.start()
    assert b"Checked the hub" in await joining.stderr.readline()
