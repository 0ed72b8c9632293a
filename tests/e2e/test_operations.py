"""Logs, probes, metrics and stopping, on both daemons."""

import asyncio
import base64
import json
import re
import signal
from pathlib import Path
from urllib.parse import urlsplit

import yaml
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from muster_cli.fleet.hub import is_running
from muster_cli.local import samples
from muster_kube.models import Secret
from muster_kube.resource import Metadata
from tests.harness.fleet import Hub
from tests.harness.waiting import eventually

MANUAL = Path(__file__).parents[2] / "docs" / "operations.md"


def events(daemon):
    lines = [json.loads(line) for line in daemon.log.splitlines()]
    assert all({"time", "level", "event"} <= line.keys() for line in lines)
    return lines


async def answers(daemon, path, status):
    async def does():
        return (await daemon.http(path))[0] == status

    await eventually(does, 60)


async def terminate(daemon):
    daemon.process.send_signal(signal.SIGTERM)
    # Well inside the 30 s after which a kubelet kills.
    assert await asyncio.wait_for(daemon.process.wait(), 15) == 0, daemon.log


async def test_probes_metrics_and_logs_through_failures_and_a_handover(fleet):
    await fleet.start()
    hub, member, standby = fleet.hub, await fleet.member().prepare(), Hub(fleet)
    standby.data_dir = fleet.directory / "standby"
    standby.spawn()
    invited = await member.client.get(Secret, "invitation", "muster-agent")
    invitation = invited.data["invitation"]

    async def offer(text):
        metadata = Metadata(name="invitation", namespace="muster-agent")
        await member.client.apply(Secret(metadata=metadata, data={"invitation": text}).manifest())

    await offer(invitation[:-40])
    member.spawn()
    await member.until_standing("InvitationRefused")
    await eventually(lambda: "waiting for the lease" in standby.log)
    for daemon in (member, standby):
        await answers(daemon, "/healthz", 200)
        await answers(daemon, "/readyz", 503)

    await member.until("AccessGranted")
    await member.configure("logLevel: debug")
    await offer(invitation)
    await member.until("Joined")
    await answers(member, "/readyz", 200)
    held = await member.membership()
    async with held.credentials.channel(hub.address) as channel:
        health = await HealthStub(channel).Check(HealthCheckRequest(), timeout=30)
        assert health.status == HealthCheckResponse.SERVING

    exported = "".join([(await daemon.http("/metrics"))[1] for daemon in (hub, member)])
    documented = re.findall(r"^\| `(muster_\w+)` \| (\w+) \|", MANUAL.read_text(), re.M)
    assert set(re.findall(r"^# TYPE (muster_\w+) (\w+)", exported, re.M)) == set(documented)
    assert await hub.metric("muster_hub_sessions") == 1
    assert await standby.metric("muster_hub_serving") == 0

    tokens = [
        yaml.safe_load(daemon.kubeconfig.read_text())["users"][0]["user"]["token"]
        for daemon in (hub, member)
    ]
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(hub.metrics_url).port)
    writer.write(f"GET /metrics HTTP/1.1\r\nAuthorization Bearer {tokens[0]}\r\n\r\n".encode())
    assert b" 400 " in await reader.readline()
    writer.close()

    await terminate(hub)
    await answers(standby, "/readyz", 200)
    await answers(member, "/readyz", 503)
    await eventually(lambda: any(line["level"] == "debug" for line in events(member)))
    await answers(member, "/healthz", 200)

    keys = [held.key.encode(), (await hub.authority()).key]
    credentials = [
        *(token[-40:] for token in tokens),
        tokens[0][:40],
        invitation[20:60].decode(),
        *(key.splitlines()[2].decode() for key in keys),
        *(base64.b64encode(key)[120:160].decode() for key in keys),
        "PRIVATE KEY",
    ]
    for daemon in (hub, member):
        assert events(daemon)
        assert [each for each in credentials if each in daemon.log] == []


async def test_a_daemon_that_cannot_start_says_why_in_json(fleet):
    broken = fleet.directory / "broken.kubeconfig"
    broken.write_text("users:\n- user: {token: c4n4ry\n")
    hub, member = fleet.hub, fleet.member()
    for daemon in (hub, member):
        daemon.spawn(kubeconfig=broken)
    for daemon in (hub, member):
        assert await daemon.process.wait() == 1
        [line] = events(daemon)
        assert line["level"] == "error" and "is not a kubeconfig" in line["error"]
        assert "c4n4ry" not in daemon.log


async def test_both_stop_cleanly_in_the_middle_of_a_snapshot_and_a_watch(fleet):
    await fleet.start(relayed=True)
    hub, member = fleet.hub, await fleet.member().prepare()
    namespace = await member.namespace()
    for number in range(20):
        await samples.create(
            member.client, samples.pod(f"p{number}", namespace, image="x" * 50_000)
        )
    await fleet.spawn("get", "pods", "-A", "-w", "--hub-address", hub.address)
    await eventually(lambda: hub.metric("muster_hub_queries"), 60)
    fleet.relay.rate = 30_000

    async def is_in_mid_snapshot(since):
        sending = await hub.metric("muster_hub_snapshots", state="sending")
        return sending and fleet.relay.sent_up > since + 30_000

    async def start_syncing():
        since = fleet.relay.sent_up
        member.spawn()
        await eventually(lambda: is_in_mid_snapshot(since), 60)

    await start_syncing()
    await terminate(member)
    fleet.relay.cut()
    await start_syncing()
    assert await is_running(fleet.client)
    await terminate(hub)
    assert not await is_running(fleet.client), "the Lease was released, not left to expire"
    await terminate(member)

    for daemon in (hub, member):
        assert [line for line in events(daemon) if line["level"] == "error"] == []
