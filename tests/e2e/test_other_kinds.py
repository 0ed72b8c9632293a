"""Kinds that the agent config adds, and the right to read them."""

import pytest

from muster_cli.client import Usage
from muster_cli.local import samples
from muster_kube.resource import Resource
from tests.harness.asking import client_of, definition, installed, mirrored, names, read
from tests.harness.waiting import eventually
from tests.harness.watching import until_kinds

WIDGETS = "widgets.example.com"
PRIVATE = "not-for-the-hub"
READY = {"type": "Ready", "status": "True", "lastTransitionTime": "2025-01-02T03:04:05Z"}
STATUSES = {
    "ready": {"conditions": [READY | {"message": PRIVATE}], "token": PRIVATE},
    "broken": {"conditions": [{"type": "Ready", "status": False, "reason": f"it is {PRIVATE}"}]},
    "mixed": {"conditions": [7, {}, READY | {"reason": "Fine", "lastTransitionTime": "now"}]},
    "mapping": {"conditions": {"Ready": "True"}},
}
GRANT = [
    Resource("rbac.authorization.k8s.io/v1", kind, f"{kind.lower()}s").path(
        name="muster-agent-read"
    )
    for kind in ("ClusterRole", "ClusterRoleBinding")
]


def widget(name):
    metadata = {"name": name, "labels": {"size": name}, "annotations": {"note": PRIVATE}}
    head = {"apiVersion": "example.com/v1beta1", "kind": "Widget", "metadata": metadata}
    return head | {"spec": {"password": PRIVATE}, "status": STATUSES[name]}


async def granted(member):
    """`None` if neither the role nor its binding exists."""
    role, binding = [await read(member.client, path) for path in GRANT]
    assert (role is None) == (binding is None)
    return role and [(*r["apiGroups"], *r["resources"], *r["verbs"]) for r in role["rules"]]


async def test_a_kind_is_added_allowed_installed_reported_and_dropped(fleet):
    await fleet.start()
    member, asking = fleet.member(), client_of(fleet)
    on_member = "--context", member.cluster.name
    await member.prepare("--allow-read", WIDGETS)
    await member.until("AccessGranted")
    # An agent looks for a kind that is not served at least once in a relist period.
    await member.configure(f"extraKinds: [{WIDGETS}, configmaps]\nrelistPeriod: 2s")
    member.spawn()

    await member.until("Joined")
    await member.until("Healthy", "False", saying="--allow-read configmaps")
    await until_kinds(member, configmaps="Failing", **{WIDGETS: "NotServed"})
    forbidden = await fleet.muster("get", "configmaps")
    assert f"{member.name} cannot watch configmaps" in forbidden.err

    here = await member.namespace()
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"key": PRIVATE}}
    await member.client.apply(settings | {"metadata": {"name": "settings", "namespace": here}})
    await fleet.muster("member", "upgrade", *on_member, "--allow-read", "configmaps")
    assert await granted(member) == [
        ("", "configmaps", "list", "watch"),
        ("example.com", "widgets", "list", "watch"),
    ]

    crd = definition("example.com", "Widget", "v1beta1", scope="Cluster", shortNames=["wd"])
    # The namespace must stop counting once the kind turns out to have none.
    async with mirrored(asking, "widgets", namespace="default") as mirror:
        async with installed(member.client, crd):
            for name in STATUSES:
                await samples.create(member.client, widget(name))

            async def are_shown():
                table = await fleet.muster("get", "WD", "--no-headers", check=False)
                assert [line.split()[1:3] for line in table.out.splitlines()] == [
                    ["broken", "Ready=False"],
                    ["mapping", "<none>"],
                    ["mixed", "Ready=True"],
                    ["ready", "Ready=True"],
                ]
                return True

            await mirror.until(*((member.name, name) for name in STATUSES))
            await eventually(are_shown)
            assert await names(asking, "widget.example.com", unhealthy=True) == ["broken"]
            [ready] = (await member.inventory(WIDGETS, "-l", "size=ready")).values()
            assert (ready["apiVersion"], ready["kind"]) == ("example.com/v1beta1", "Widget")
            assert ready["status"] == {"conditions": [READY]}

            await member.until("Healthy")
            assert "settings" in await names(asking, "cm", namespace=here)
            stored = b"".join(f.read_bytes() for f in fleet.hub.data_dir.glob("inventory.db*"))
            assert b"settings" in stored
            assert PRIVATE.encode() not in stored
        await mirror.until()
    await until_kinds(member, **{WIDGETS: "NotServed"})

    async with mirrored(asking, "configmaps", namespace=here) as mirror:
        await mirror.until((member.name, "settings"))
        await member.configure("version: 1")
        await mirror.until()
    assert "no member reports" in await fleet.fails("get", "configmaps", code=2)

    await member.configure("extraKinds: [secrets]")
    await member.until("ConfigApplied", "False", saying="Secrets are never reported")
    with pytest.raises(Usage, match="Secrets are never reported"):
        await names(asking, "Secret")

    await fleet.muster("member", "upgrade", *on_member, "--allow-read", f"{WIDGETS}-")
    assert await granted(member) == [("", "configmaps", "list", "watch")]
    await fleet.muster("member", "upgrade", *on_member, "--allow-read", "configmaps-")
    assert await granted(member) is None
    await member.prepare("--allow-read", "jobs.batch")
    await member.process.kill()
    assert await granted(member) == [("batch", "jobs", "list", "watch")]
    await fleet.muster("member", "uninstall", *on_member)
    assert await granted(member) is None
