"""Changes pods, and times each change on its way through Muster and through a direct watch."""

import asyncio
import contextlib
import itertools
import json
import time
from pathlib import Path

import grpc

from muster_kube.watch import protobuf_source
from muster_kube.wire import PROTOBUF
from muster_proto.envelope_pb2 import Envelope, WatchEvent
from muster_proto.kinds import PODS
from muster_proto.objects_pb2 import Pod
from tests.bench import pods

_counter = itertools.count(1)
_WRITERS = 24


def names(indexes):
    metas = (pods.pod(index)["metadata"] for index in indexes)
    return [(meta["namespace"], meta["name"]) for meta in metas]


async def restart(client, namespace, name):
    """A change that Muster reports."""
    path = "/status/containerStatuses/0/restartCount"
    await _patch(client, namespace, f"{name}/status", path, 1000 + next(_counter))


async def annotate(client, namespace, name):
    """A change that it does not."""
    await _patch(client, namespace, name, "/metadata/annotations/bench", str(next(_counter)))


async def _patch(client, namespace, where, path, value):
    await client.request(
        "PATCH",
        f"/api/v1/namespaces/{namespace}/pods/{where}",
        body=[{"op": "add", "path": path, "value": value}],
        content_type="application/json-patch+json",
        accept=PROTOBUF,
    )


@contextlib.asynccontextmanager
async def through_etcd(cluster, client, targets):
    """Yields a change like `restart` that is stored straight in etcd, for the API server to serve.

    On two cores an API server cannot take 500 writes of such pods a second, but it can watch them.
    """
    flags = dict(flag.split("=", 1) for flag in cluster.etcd.api_server_flags)
    pems = (Path(flags[f"--etcd-{each}file"]).read_bytes() for each in ("ca", "key", "cert"))
    requests = {}
    for namespace, name in targets:
        path = f"/api/v1/namespaces/{namespace}/pods/{name}"
        body = await client.request("GET", path, accept=PROTOBUF)
        envelope = Envelope.FromString(body[4:])
        pod = Pod.FromString(envelope.raw)
        pod.status.container_statuses[0].restart_count = 1000 + next(_counter)
        envelope.raw = pod.SerializeToString()
        # A PutRequest has the key in field 1 and the value in field 2, as these two messages do.
        key = WatchEvent.Object(raw=f"/{cluster.name}/pods/{namespace}/{name}".encode())
        value = Envelope(raw=body[:4] + envelope.SerializeToString())
        requests[name] = key.SerializeToString() + value.SerializeToString()

    address = flags["--etcd-servers"].removeprefix("https://")
    async with grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(*pems)) as channel:
        put = channel.unary_unary("/etcdserverpb.KV/Put")
        await channel.channel_ready()
        yield lambda _, __, name: put(requests[name])


async def paced(change, client, targets, *, per_second):
    """Returns when each write began, by pod name, and the rate that was reached."""
    began, queue, start = {}, enumerate(targets), time.perf_counter()

    async def writer():
        for number, (namespace, name) in queue:
            await asyncio.sleep(start + number / per_second - time.perf_counter())
            began[name] = time.perf_counter()
            await change(client, namespace, name)

    await asyncio.gather(*(writer() for _ in range(_WRITERS)))
    return began, len(targets) / (time.perf_counter() - start)


@contextlib.asynccontextmanager
async def direct_watch(client):
    """Yields when each pod's change arrived, by name."""
    source, arrived = protobuf_source(PODS), {}
    listed = json.loads(await client.request("GET", "/api/v1/pods", params={"limit": "1"}))
    params = {"watch": "true", "resourceVersion": listed["metadata"]["resourceVersion"]}

    async def read(response):
        buffer = bytearray()
        async for chunk in response.content.iter_any():
            now = time.perf_counter()
            buffer += chunk
            arrived.update((n.key.partition("/")[2], now) for n in source.notices(buffer))

    async with client.open(
        "GET", "/api/v1/pods", params=params, accept=PROTOBUF, timeout=900
    ) as watch:
        reading = asyncio.create_task(read(watch))
        yield arrived
        reading.cancel()


@contextlib.asynccontextmanager
async def muster_watch(fleet, count, *args):
    """Yields when each pod's line came from `muster get -w`, by name."""
    process, arrived = await fleet.spawn("get", "pods", "-A", "-w", "--no-headers", *args), {}
    for _ in range(count):
        assert await process.stdout.readline()

    async def read():
        async for line in process.stdout:
            arrived[line.split()[3].decode()] = time.perf_counter()

    reading = asyncio.create_task(read())
    yield arrived
    reading.cancel()
    process.kill()


def delays(began, arrived):
    """Milliseconds."""
    return [(arrived[name] - start) * 1000 for name, start in began.items()]
