"""`muster get`, `members`, `describe` and `wait`, as a user runs them."""

import asyncio
import json

import yaml

from muster_cli.local import samples
from muster_kube.resource import Resource
from tests.harness.fleet import MERGE
from tests.harness.waiting import eventually

POD = Resource("v1", "Pod", "pods")


async def two_members(fleet):
    """Both have the pods web and db, and a service, in a namespace of the same name."""
    await fleet.start()
    members = sorted([fleet.member(0), fleet.member(1)], key=lambda member: member.name)
    namespace = await members[0].namespace()
    await samples.create(members[1].client, samples.namespace(namespace))
    fleet.namespaces.append((members[1].client, namespace))
    for member in members:
        for app in ("web", "db"):
            await samples.create(member.client, samples.pod(app, namespace, labels={"app": app}))
        await samples.create(member.client, samples.service("web", namespace))
    await asyncio.gather(*(member.join() for member in members))
    return *members, namespace


def columns(text, count):
    return [tuple(line.split()[:count]) for line in text.splitlines()]


async def test_get_lists_by_namespace_label_name_and_member(fleet):
    one, two, namespace = await two_members(fleet)

    async def rows(*args, count=2):
        return columns((await fleet.muster("get", *args)).out, count)

    everything = [(m.name, pod) for m in (one, two) for pod in ("db", "web")]
    assert await rows("pods", "-n", namespace) == [("MEMBER", "NAME"), *everything]
    assert (await rows("PO", "-A", count=3))[:2] == [
        ("MEMBER", "NAMESPACE", "NAME"),
        (one.name, namespace, "db"),
    ]
    bare = "-n", namespace, "--no-headers"
    assert await rows("pod", *bare, "-l", "app notin (db)") == everything[1::2]
    assert await rows("pod/db", *bare, "--member", two.name) == [(two.name, "db")]
    assert await rows("pods") == [], "the context's namespace is the default"
    assert "no member has reported" in await fleet.fails("get", "pod", "nothing", "-A")
    assert "no member 'absent'" in await fleet.fails("get", "pods", "--member", "absent")

    listed = (await fleet.muster("get", "pods", "-n", namespace, "-o", "json")).json
    assert (listed["apiVersion"], listed["kind"]) == ("v1", "List")
    first = listed["items"][0]
    assert (first["kind"], first["member"], first["stale"]) == ("Pod", one.name, False)
    assert first["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "250m"
    assert (
        yaml.safe_load((await fleet.muster("get", "po", "-n", namespace, "-o", "yaml")).out)
        == listed
    )

    await samples.create(one.client, samples.node("temporary"))
    try:
        kinds = ["svc", "ep", "endpointslices.discovery.k8s.io", "nodes"]
        if await one.client.fetch(dict, "/apis/networking.k8s.io/v1/servicecidrs"):
            kinds.append("servicecidrs")
        for kind in kinds:
            await eventually(lambda kind=kind: one.inventory(kind, "-n", namespace))
    finally:
        await one.client.request("DELETE", "/api/v1/nodes/temporary")

    await two.process.kill()

    async def is_marked():
        result = await fleet.muster("get", "pods", "db", *bare)
        assert columns(result.out, 1) == [(one.name,), (f"{two.name}(stale)",)]
        assert f"{two.name} is out of contact" in result.err
        return True

    await eventually(is_marked)
    assert (await two.inventory("pods", "-A"))["db"]["stale"] is True


async def test_a_watch_follows_its_selector_and_carries_on_over_a_hub_restart(fleet):
    one, _, namespace = await two_members(fleet)
    where = "-n", namespace, "--member", one.name, "-l", "app=web"
    watch = await fleet.spawn("get", "pods", *where, "-w", "-o", "json")

    async def event():
        found = json.loads(await asyncio.wait_for(watch.stdout.readline(), 30))
        return found["type"], found["object"]["metadata"]["name"]

    async def label(pod, **labels):
        body = {"metadata": {"labels": labels}}
        await one.client.request("PATCH", POD.path(namespace, pod), body=body, content_type=MERGE)

    assert await event() == ("ADDED", "web")
    await label("db", unrelated="change")
    await label("web", tier="front")
    assert await event() == ("MODIFIED", "web")
    await label("db", app="web")
    assert await event() == ("ADDED", "db")
    await label("web", app="other")
    assert await event() == ("DELETED", "web")
    await label("web", app="web")
    assert await event() == ("ADDED", "web")

    # The new hub knows nothing at first. That must not read as the deletion of `web`.
    await fleet.hub.process.kill()
    assert b"Reconnecting" in await asyncio.wait_for(watch.stderr.readline(), 30)
    for file in fleet.hub.data_dir.glob("inventory.db*"):
        file.unlink()
    await one.client.delete(POD, "db", namespace)
    await fleet.hub.start()
    assert await event() == ("DELETED", "db")
    await label("web", tier="back")
    assert await event() == ("MODIFIED", "web")

    watch.terminate()
    out, err = await watch.communicate()
    assert (watch.returncode, out) == (0, b"")
    assert b"The watch has resumed" in err


async def test_members_describe_and_wait_show_the_fleet_and_say_when_the_hub_is_down(fleet):
    one, two, _ = await two_members(fleet)
    await fleet.muster("label", one.name, "region=eu", "gone=soon")
    await fleet.muster("label", one.name, "gone-")

    table = (await fleet.muster("members")).out
    assert columns(table, 4) == [
        ("NAME", "READY", "JOINED", "HEALTHY"),
        *((member.name, "True", "True", "True") for member in (one, two)),
    ]
    assert (
        await fleet.muster("members", "-l", "region=eu,!gone", "-o", "name")
    ).out == f"{one.name}\n"
    described = (await fleet.muster("describe", one.name)).out
    assert {("Labels:", "region=eu"), ("ReadyToJoin", "True"), ("pods", "Current")} <= set(
        columns(described, 2)
    )
    await fleet.muster(
        "--context", fleet.cluster.name, "wait", one.name, "--for", "condition=joined"
    )
    assert "no member absent" in await fleet.fails("wait", "absent")
    assert "is not installed on" in await fleet.fails("members", "--context", one.cluster.name)

    await fleet.muster("get", "pods")  # So that a certificate is cached.
    await fleet.hub.process.stop()
    for command in (["describe", one.name], ["wait", one.name, "--timeout", "1s"], ["get", "pods"]):
        assert "the hub is not running" in await fleet.fails(*command)
    down = await fleet.muster("members", check=False)
    assert "the hub is not running" in down.error
    assert [row[3] for row in columns(down.out, 4)] == ["HEALTHY", "Unknown", "Unknown"]
