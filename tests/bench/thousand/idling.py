"""A loaded fleet in which nothing happens, beside a bare server with as many streams."""

import asyncio
import contextlib
import gc
import random
import sys
import time

import grpc
import psutil

from muster_cli.local.pki import Authority
from muster_cli.local.processes import free_port
from muster_proto import link_pb2 as link
from muster_proto.limits import DEFAULT_HEARTBEAT_SECONDS, GRPC_OPTIONS, PING_MILLISECONDS
from muster_proto.link_pb2_grpc import LinkStub
from tests.bench.meter import say
from tests.bench.thousand import bare
from tests.bench.thousand.trial import Figure, count, cpu, listed, without_leases
from tests.harness.waiting import eventually

# A status may wait 30 s for its figures.
_QUIET_SECONDS = 35
_WINDOW_SECONDS = 4 * DEFAULT_HEARTBEAT_SECONDS
_CONNECTING_AT_ONCE = 32


async def idle(trial):
    gc.collect()  # Ends the connections of closed channels, which the hub would be charged for.
    async with _bare_server(trial) as floor:
        await asyncio.sleep(trial.synced_at + _QUIET_SECONDS - time.monotonic())
        before, setbacks = await trial.writes(), await trial.members.setbacks()
        floor_before = cpu(floor)
        with trial.measuring() as cost:
            await asyncio.sleep(_WINDOW_SECONDS)
        floor_cpu = cpu(floor) - floor_before
        ours, theirs = (psutil.Process(pid).memory_info().rss / 2**20 for pid in (trial.hub, floor))
    writes = await trial.writes() - before
    say(f"while idle: {listed(writes)}")
    work = f"{_WINDOW_SECONDS:.0f} s idle"
    yield Figure("memory of the hub, loaded", "MB", ours, "bare server", theirs, 2)
    yield cost.hub_cpu(work, "bare server", floor_cpu, 2)
    yield count(f"{work}, API writes but Leases", "writes", without_leases(writes).total())
    yield count(f"{work}, lost sessions", "times", await trial.members.setbacks() - setbacks)


@contextlib.asynccontextmanager
async def _bare_server(trial):
    """Yields its pid, once it has one connection and one stream for each member."""
    port = free_port()
    folder, address = trial.fleet.directory / "bare", f"127.0.0.1:{port}"
    folder.mkdir()
    authority = Authority("bare", folder)
    serving, member = authority.issue("server"), authority.issue("member")
    files = authority.certificate, serving.key, serving.certificate
    argv = sys.executable, "-m", bare.__name__, address, *files
    server = trial.fleet.processes.start("bare", argv)
    credentials = grpc.ssl_channel_credentials(
        authority.pem, member.key.read_bytes(), member.certificate.read_bytes()
    )
    options = (
        *GRPC_OPTIONS,
        ("grpc.enable_http_proxy", 0),
        ("grpc.keepalive_time_ms", PING_MILLISECONDS),
        ("grpc.use_local_subchannel_pool", 1),
    )
    connecting, beating = asyncio.Semaphore(_CONNECTING_AT_ONCE), []

    async def beat():
        async with grpc.aio.secure_channel(address, credentials, options) as channel:
            async with connecting:
                control = LinkStub(channel).Control()
                await control.read()
            await asyncio.sleep(random.uniform(0, DEFAULT_HEARTBEAT_SECONDS))
            beating.append(control)
            while True:
                await control.write(link.FromMember(heartbeat={"sent_at": time.time()}))
                await asyncio.sleep(DEFAULT_HEARTBEAT_SECONDS)

    await eventually(lambda: "serving" in server.log.read_text())
    async with asyncio.TaskGroup() as tasks:
        members = [tasks.create_task(beat()) for _ in trial.names]
        await eventually(lambda: len(beating) == len(members), timeout=120)
        held = _connections(trial.hub, trial.fleet.hub.port), _connections(server.pid, port)
        say(f"connections: {held[0]:,} to the hub, {held[1]:,} to the bare server")
        assert min(held) >= len(members), "members share connections"
        yield server.pid
        for each in members:
            each.cancel()
    await server.kill()


def _connections(pid, port):
    found = psutil.Process(pid).net_connections("tcp")
    return sum(each.laddr.port == port and each.status == psutil.CONN_ESTABLISHED for each in found)
