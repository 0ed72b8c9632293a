"""The default ConfigMap, a member's own, and the agent that follows them."""

import shutil
from pathlib import Path

import pytest
import yaml

import muster_hub
from muster_hub import names
from muster_hub.api import MemberCluster, MemberSpec
from muster_hub.config.settings import TEMPLATE
from muster_kube.errors import ApiError
from muster_kube.models import ConfigMap
from muster_kube.resource import Metadata
from tests.harness.relay import ApiRelay, resource
from tests.harness.waiting import eventually
from tests.harness.watching import Pods, received, until_every_kind

DEFAULT, KEY = "agent-config", "config.yaml"


async def default_of(member):
    return await member.fleet.client.get(ConfigMap, DEFAULT, member.hub_namespace)


async def until_rendered(member, **changes):
    async def rendered():
        found = await default_of(member)
        assert found and (list(found.data), found.binary_data) == ([KEY], {}), found
        assert yaml.safe_load(found.data[KEY]) == yaml.safe_load(TEMPLATE) | changes
        return found

    return await eventually(rendered)


async def set_defaults(fleet, text):
    metadata = Metadata(name=names.DEFAULTS_CONFIG_MAP, namespace=names.NAMESPACE)
    await fleet.client.apply(ConfigMap(metadata=metadata, data={KEY: text}).manifest())


async def declared(fleet, **spec):
    member = fleet.member()
    cluster = MemberCluster(metadata=Metadata(name=member.name), spec=MemberSpec(**spec))
    await fleet.client.create(cluster)
    await member.until("AccessGranted")
    return member


async def test_the_default_is_kept_as_rendered_and_follows_its_sources(fleet):
    await fleet.start()
    one, two = await declared(fleet), await declared(fleet)
    for change in (
        {"data": {KEY: "kinds: []"}},
        {"data": {"extra": "key"}},
        {"binaryData": {"extra": "AA=="}},
        {"data": {KEY: "kinds: []"}, "immutable": True},
    ):
        await fleet.client.patch(await until_rendered(one), change)
    await until_rendered(one)
    await fleet.client.delete(ConfigMap.resource, DEFAULT, one.hub_namespace)
    await until_rendered(one)

    await set_defaults(fleet, "logLevel: debug")
    for member in (one, two):
        await until_rendered(member, logLevel="debug")
    await set_defaults(fleet, "logLevel: loud")
    await one.until("ConfigApplied", "False", reason="ConfigInvalid", saying="defaults: logLevel")
    await until_rendered(one, logLevel="debug")
    await set_defaults(fleet, "logLevel: debug")

    await fleet.hub.process.kill()
    async with ApiRelay(fleet.cluster) as relay:
        relayed = relay.kubeconfig(fleet.hub.kubeconfig, fleet.directory / "relayed")
        await fleet.hub.start(kubeconfig=relayed)
        for member in (one, two):
            await member.patch(deletionPolicy="Retain")
            await member.until("AccessGranted")
        assert not relay.seen(resource("configmaps"), lambda each: "muster-member" in each.path)
        await fleet.hub.process.kill()

    upgraded = fleet.directory / "upgraded"
    shutil.copytree(Path(muster_hub.__file__).parent, upgraded / "muster_hub")
    (upgraded / "muster_hub/config/template.yaml").write_text(TEMPLATE.replace("5s", "7s"))
    await fleet.hub.start(env={"PYTHONPATH": str(upgraded)})
    for member in (one, two):
        await until_rendered(member, logLevel="debug", heartbeatPeriod="7s")
    await fleet.client.delete(ConfigMap.resource, names.DEFAULTS_CONFIG_MAP, names.NAMESPACE)
    await until_rendered(one, heartbeatPeriod="7s")

    with pytest.raises(ApiError, match="configMapName"):
        await one.patch(configMapName="")


async def test_a_members_own_config_is_never_written_and_is_applied_live(fleet):
    await fleet.start()
    member = await declared(fleet, config_map_name="custom")
    pods = Pods(member.client, await member.namespace())
    await pods.create("web", labels={"app": "web"})
    await pods.create("db")
    system = Pods(member.client, "kube-system")
    fleet.namespaces.append((member.client, "kube-system"))
    await system.create("dns")

    async def shows(*wanted):
        async def agrees():
            assert set(await member.inventory("pods", "-A")) == set(wanted)
            return True

        await eventually(agrees)

    # Without a good config, nothing is reported.
    await member.prepare()
    agent = member.spawn()
    await member.until("Healthy", "False", reason="ConfigMissing")
    await member.until("ReadyToJoin", "False", saying="custom does not exist")
    await member.configure("\n")
    await member.until("ReadyToJoin", "False", saying="custom is empty")
    await member.configure("kinds: [pod]")
    await member.until("ReadyToJoin", "False", saying="kinds: write 'pod' as pods")
    assert (await received(fleet.hub, "bytes"), await default_of(member)) == (0, None)

    narrow = "\ufeff# Ours\r\nkinds: [pods]\r\nlogLevel:\r\nselectors:\r\n  pods: {labels: app}\r\n"
    await member.configure(narrow)
    await member.until("Joined")
    await member.until("ConfigApplied")
    await shows("web")

    # A bad or missing one keeps the last good one, even when both ends restart.
    await member.configure("heartbeatPeriod: soon")
    await member.until("ConfigApplied", "False", saying="heartbeatPeriod: 'soon' is not a duration")
    await fleet.client.delete(ConfigMap.resource, "custom", member.hub_namespace)
    await member.until("ConfigApplied", "False", reason="ConfigMissing")
    await agent.kill()
    await fleet.hub.process.kill()
    await pods.create("web-2", labels={"app": "web"})
    await fleet.hub.start()
    agent = member.spawn()
    await shows("web", "web-2")

    # The default reports every built-in kind, kube-system included.
    await member.patch(configMapName=None)
    await until_rendered(member)
    await until_every_kind(member)
    await shows("web", "web-2", "db", "dns")
    setbacks = await member.metric("muster_agent_setbacks_total")

    assert {"default", "kube-system"} <= (await member.inventory("namespaces")).keys()
    await member.configure("ignoredNamespaces: [kube-system]")

    async def hides_the_namespace_itself():
        return {"default", "kube-system"} & (await member.inventory("ns")).keys() == {"default"}

    await eventually(hides_the_namespace_itself)
    await member.configure("kinds: [pods]\nignoredNamespaces: [kube-system]")
    await member.until("ConfigApplied")
    await shows("web", "web-2", "db")
    assert (await member.inventory("services", "-A"), await default_of(member)) == ({}, None)
    assert [kind.name for kind in (await member.read()).status.kinds] == ["pods"]

    # Even under the default's name, it is the user's.
    await member.patch(configMapName=DEFAULT)
    await member.until("ConfigApplied", "False", reason="ConfigMissing")
    await member.configure(text := "logLevel: error # mine", name=DEFAULT)
    await member.until("ConfigApplied")
    quiet = (await member.read()).status.config.revision
    mine = await default_of(member)
    await member.patch(configMapName="custom")
    await member.until("ConfigApplied")
    assert (await default_of(member), mine.data) == (mine, {KEY: text})
    await member.patch(configMapName=None)
    await until_rendered(member)

    await member.until("ConfigApplied")
    usual = (await member.read()).status.config.revision
    assert (usual in member.log, quiet in member.log) == (True, False)
    assert agent.running
    assert await member.metric("muster_agent_setbacks_total") == setbacks
