"""Proxies, names, idle streams and endless reconnects."""

import asyncio
import gc
import json
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from muster_cli.fleet import inviting
from muster_cli.fleet.hub import read_info
from muster_kube.client import Client
from muster_kube.errors import ConfigError
from muster_kube.kubeconfig import Target
from muster_kube.models import cluster_id
from muster_member.deliveries import Deliveries
from muster_member.session import Session
from muster_member.standing import Setback
from muster_member.watchers import Watchers
from muster_proto import link_pb2 as link
from muster_proto.certificates import new_key, roots, signing_request
from muster_proto.limits import MIB, PING_MILLISECONDS
from muster_proto.link_pb2_grpc import LinkStub
from muster_proto.version import PROTOCOL
from tests.harness.link import Puppet
from tests.harness.relay import ConnectProxy, TcpRelay
from tests.harness.waiting import eventually

# Reaches this machine's loopback, yet is not one of the addresses that are never proxied.
HERE = "0.0.0.0"
# A DNS query cannot hold so long a label, so no resolver can pass this name on.
UNRESOLVABLE = "h" * 64 + ".test"


async def start_at(fleet, *addresses):
    where = [f"--address={address}" for address in addresses]
    await fleet.muster(
        "hub", "install", "--external", *where, "--write-kubeconfig", fleet.hub.kubeconfig
    )
    await fleet.record()
    await fleet.hub.start()


async def test_the_link_and_the_kubernetes_client_follow_the_proxy_variables(fleet):
    await start_at(fleet, hub := f"{HERE}:{fleet.hub.port}")

    async def join(member, proxy, **env):
        await member.prepare()
        config, api = json.loads(member.kubeconfig.read_text()), f"{HERE}:{member.cluster.port}"
        config["clusters"][0]["cluster"] |= {
            "server": f"https://{api}",
            "tls-server-name": "localhost",
        }
        member.kubeconfig.write_text(json.dumps(config))
        proxy.routes = {hub: fleet.hub.port, api: member.cluster.port}
        member.spawn(env={"HTTPS_PROXY": proxy.url, **env})
        await member.until("Healthy")

    async with ConnectProxy() as used, ConnectProxy() as spared:
        await asyncio.gather(
            join(fleet.member(0), used, NO_PROXY="example.com"),
            join(fleet.member(1), spared, NO_PROXY=f"example.com, {HERE}/32"),
        )
        assert set(used.asked) == set(used.routes)
        assert spared.asked == []


async def test_an_idle_stream_stays_open_and_a_name_that_fails_is_waited_out(fleet):
    name = f"{UNRESOLVABLE}:7443"
    async with ConnectProxy() as proxy:
        await start_at(fleet, name, fleet.hub.address)
        idle = await fleet.member(0).join()  # It cannot resolve the first address, and moves on.
        await idle.configure("heartbeatPeriod: 5m")
        await idle.until("ConfigApplied")
        before, setbacks = await idle.settled(), await idle.metric("muster_agent_setbacks_total")
        # gRPC hangs up at the fourth ping that comes too soon.
        quiet = asyncio.create_task(asyncio.sleep(4.5 * PING_MILLISECONDS / 1000))

        await fleet.muster("hub", "install", "--address", name)

        async def has_learnt_the_address():
            return (await idle.membership()).addresses == (name,)

        await eventually(has_learnt_the_address)
        waiting = await fleet.member(1).prepare()
        waiting.spawn(env={"HTTPS_PROXY": proxy.url})
        assert name in (await waiting.until_standing("HubUnreachable")).message
        await eventually(lambda: len(proxy.asked) >= 4)
        proxy.routes[name] = fleet.hub.port
        await waiting.until("Healthy")

        del proxy.routes[name]
        proxy.cut()
        await waiting.until("Healthy", "Unknown")
        proxy.routes[name] = fleet.hub.port
        await waiting.until("Healthy")

        await quiet
        assert await idle.metric("muster_agent_setbacks_total") == setbacks > 0
        assert idle.flips() == before


async def test_an_agent_returns_to_the_address_that_worked(fleet):
    async with TcpRelay(fleet.hub.port) as good, TcpRelay(fleet.hub.port) as dead:
        dead.stall()
        await start_at(fleet, good.address, dead.address)
        await fleet.member().join()
        opened = good.opened
        good.cut()
        await eventually(lambda: good.opened > opened)
        assert dead.opened == 0


async def test_a_thousand_reconnects_leave_no_memory_or_sockets_behind(fleet):
    """The agent's own session and channel, run here to be spared its backoff."""
    await fleet.start(relayed=True)
    member = await fleet.member().prepare()
    info, cluster = await read_info(fleet.client), await cluster_id(member.client)
    hello = link.Hello(protocol=PROTOCOL, member=member.name, cluster_id=cluster)
    watchers, address = Watchers(member.client), fleet.relay.address
    deliveries = Deliveries(member.client, watchers)
    await member.until("AccessGranted")

    class Owner:
        saved_roots = roots(info.authorities)
        welcomes = 0

        def directed(self, _):
            self.welcomes += 1
            asyncio.get_running_loop().call_later(0.005, fleet.relay.cut)

    async def enrol():
        key = new_key()
        invitation = await inviting.invite(fleet.client, info, member.name, ttl=600, replace=False)
        request = link.EnrolRequest(signing_request=signing_request(key, "-"), cluster_id=cluster)
        async with invitation.credentials.channel(fleet.hub.address) as channel:
            issued = await LinkStub(channel).Enrol(request, timeout=30)
        return replace(invitation.credentials, certificate=issued.certificate, key=key)

    async def reconnect(times):
        owner = Owner()
        while owner.welcomes < times:
            credentials = await enrol()  # The hub limits how often one key may call.
            for _ in range(15):
                with pytest.raises(Setback):
                    async with credentials.channel(address) as channel:
                        session = Session(watchers, deliveries, owner, address=address)
                        await session.run(channel, hello, until=asyncio.Event())
        await fleet.hub.until_sessions(0)
        fleet.seen.clear()  # The harness's own record is not what is being measured.
        gc.collect()
        ends = psutil.Process(), psutil.Process(fleet.hub.process.pid)
        return [(end.memory_info().rss, end.num_fds()) for end in ends]

    watching = asyncio.gather(watchers.run(), deliveries.run())
    try:
        warm, worn = await reconnect(100), await reconnect(900)
    finally:
        watching.cancel()
        await asyncio.gather(watching, return_exceptions=True)
    for (memory, files), (memory_after, files_after) in zip(warm, worn, strict=True):
        assert memory_after - memory < 12 * MIB
        assert files_after - files < 30
    assert sum(isinstance(each, Session) for each in gc.get_objects()) < 5


async def test_a_kubeconfig_neither_gains_rights_nor_loses_verification(fleet, tmp_path):
    def edited(section, changes):
        config = json.loads(fleet.cluster.target.kubeconfig.read_text())
        for entry in config[f"{section}s"]:
            entry[section] |= changes
        (file := tmp_path / section).write_text(json.dumps(config))
        return Client(Target(file, fleet.cluster.name))

    posing = {"as": "ada", "as-groups": ["a", "b"], "as-user-extra": {"acme.test/team": ["c"]}}
    async with edited("user", posing) as client:
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        seen = json.loads(await client.request("POST", path, body={}))["status"]["userInfo"]
    assert (seen["username"], seen["groups"][:2]) == ("ada", ["a", "b"])
    assert seen["extra"] == posing["as-user-extra"]

    with pytest.raises(ConfigError, match="without quotes"):
        await edited("cluster", {"insecure-skip-tls-verify": "false"}).__aenter__()


def test_a_caller_that_hangs_up_as_its_call_ends_is_not_logged():
    program = """
import logging
from grpc._cython.cygrpc import ExecuteBatchError
from muster_kube.daemon import logs
logs.configure()
for error in (ExecuteBatchError("hung up"), ValueError("unforeseen")):
    logging.getLogger("grpc._cython.cygrpc").error("raised", exc_info=error)
"""
    logged = subprocess.check_output([sys.executable, "-c", program], stderr=subprocess.STDOUT)
    assert [json.loads(line)["exception"] for line in logged.splitlines()] == [
        "ValueError: unforeseen"
    ]


async def test_the_hub_soon_closes_a_connection_whose_session_has_ended(fleet):
    await fleet.start(relayed=True)
    puppet = await Puppet.enrol(fleet)
    async with puppet.credentials.channel(fleet.relay.address) as channel:
        call = LinkStub(channel).Control()
        await call.write(puppet.hello())
        assert (await call.read()).welcome.session
    assert fleet.relay.open == 1, "gRPC keeps it until the call is garbage"
    await eventually(lambda: fleet.relay.open == 0, timeout=25)
