"""A fault that a relay fails to inject would let the tests that rely on it pass for nothing."""

import asyncio
import json

import pytest

from muster_cli.local import samples
from muster_kube.client import Client
from muster_kube.errors import ApiError, Unreachable
from muster_kube.kubeconfig import Target
from muster_kube.wire import JSON, PROTOBUF, error_from_status
from muster_proto import envelope_pb2
from tests.harness.accounts import create_account
from tests.harness.relay import ApiRelay, TcpRelay, is_later_page, is_list, resource
from tests.harness.waiting import eventually

PODS = "/api/v1/namespaces/relayed/pods"
both_encodings = pytest.mark.parametrize("accept", [JSON, PROTOBUF])


@pytest.fixture(scope="module")
async def admin(cluster):
    async with Client(cluster.target) as client:
        await samples.create(client, samples.namespace("relayed"))
        for name in ("one", "two"):
            await samples.create(client, samples.pod(name, "relayed"))
        yield client


@pytest.fixture(scope="module")
async def account(cluster, admin, tmp_path_factory):
    return await create_account(cluster, "relayed", tmp_path_factory.mktemp("account") / "config")


@pytest.fixture
async def relay(cluster):
    async with ApiRelay(cluster) as started:
        yield started


@pytest.fixture
async def client(relay, account, tmp_path):
    async with Client(Target(relay.kubeconfig(account.kubeconfig, tmp_path / "config"))) as opened:
        yield opened


async def watch(client, accept=JSON, **options):
    version = json.loads(await client.request("GET", PODS))["metadata"]["resourceVersion"]
    params = {"watch": "true", "resourceVersion": version}
    return client.open("GET", PODS, params=params, accept=accept, **options)


async def touch(admin):
    meta = {"labels": {"at": str(asyncio.get_running_loop().time())}}
    await admin.request(
        "PATCH", f"{PODS}/one", body={"metadata": meta}, content_type="application/merge-patch+json"
    )


async def next_event(response, accept):
    """Its type, and its object still encoded."""
    if accept == JSON:
        event = json.loads(await response.content.readline())
        return event["type"], json.dumps(event["object"]).encode()
    length = int.from_bytes(await response.content.readexactly(4), "big")
    event = envelope_pb2.WatchEvent.FromString(await response.content.readexactly(length))
    return event.type, event.object.raw


@both_encodings
async def test_a_status_catches_only_what_matches_and_only_so_often(relay, client, account, accept):
    rule = relay.answer(429, resource("pods"), is_later_page, times=1, retry_after=7)
    first = json.loads(await client.request("GET", PODS, params={"limit": "1"}))
    later = {"params": {"limit": "1", "continue": first["metadata"]["continue"]}, "accept": accept}
    with pytest.raises(ApiError, match="Too many requests") as caught:
        async with client.open("GET", PODS, **later):
            pass
    assert (caught.value.code, caught.value.retry_after) == (429, 7)
    assert b"two" in await client.request("GET", PODS, **later)
    assert rule.hits == 1
    assert [r.authorization for r in relay.seen(is_list)] == [f"Bearer {account.token}"] * 3


async def test_bodies_can_be_rechunked_cut_and_replaced(relay, client):
    whole = await client.request("GET", f"{PODS}/two")
    relay.rechunk()
    assert await client.request("GET", f"{PODS}/two") == whole
    relay.cut_body(100, times=1)
    with pytest.raises(Unreachable):
        await client.request("GET", f"{PODS}/two")
    relay.answer_bytes(b"<html>", times=1)
    assert await client.request("GET", f"{PODS}/two") == b"<html>"


@pytest.mark.parametrize("fault", [ApiRelay.hold, lambda relay: relay.stall(after=10)])
async def test_a_held_or_stalled_answer_arrives_whole_when_released(relay, client, fault):
    rule = fault(relay)
    request = asyncio.create_task(client.request("GET", PODS))
    await eventually(lambda: rule.hits)
    assert not (await asyncio.wait([request], timeout=0.3))[0]
    rule.release()
    assert len(json.loads(await request)["items"]) == 2


@both_encodings
async def test_watches_stream_and_can_be_expired(relay, client, admin, accept):
    async with await watch(client, accept) as response:
        await touch(admin)
        assert (await next_event(response, accept))[0] == "MODIFIED"
        assert relay.expire_watches(resource("pods")) == 1
        while_open = await next_event(response, accept)
        assert await response.read() == b""
    relay.expire()
    async with await watch(client, accept) as response:
        assert await next_event(response, accept) == while_open
    assert (while_open[0], error_from_status(while_open[1]).code) == ("ERROR", 410)


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [(ApiRelay.stall_watches, "did not answer in time"), (ApiRelay.cut_watches, "cannot reach")],
)
async def test_an_open_watch_can_be_stalled_or_cut(relay, client, admin, fault, symptom):
    with pytest.raises(Unreachable, match=symptom):
        async with await watch(client, timeout=2) as response:
            assert fault(relay) == 1
            await touch(admin)
            await response.content.readline()
    await eventually(lambda: not relay.watches())


async def test_retargeting_shows_another_cluster_at_one_address(planes, relay, client, tmp_path):
    [other] = await planes.start("retargeted", controllers=False)
    try:
        account = await create_account(other, "admin", tmp_path / "other", role="cluster-admin")
        relay.retarget(other, token=account.token)
        assert json.loads(await client.request("GET", PODS))["items"] == []
    finally:
        await other.stop()
    with pytest.raises(Unreachable):
        await client.request("GET", PODS)


@pytest.fixture
async def echoed():
    """A TCP relay in front of an echo server, and one connection through it."""

    async def echo(reader, writer):
        while data := await reader.read(1024):
            writer.write(data)
        writer.close()

    server = await asyncio.start_server(echo, "127.0.0.1", 0)
    async with server, TcpRelay(server.sockets[0].getsockname()[1]) as relay:
        reader, writer = await asyncio.open_connection("127.0.0.1", relay.port)
        yield relay, reader, writer
        writer.close()


async def test_a_stalled_connection_loses_nothing(echoed):
    relay, reader, writer = echoed
    relay.stall()
    writer.write(b"hello")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(reader.read(1), 0.2)
    relay.resume()
    assert await reader.readexactly(5) == b"hello"
    assert (relay.sent_up, relay.sent_down, relay.opened, relay.open) == (5, 5, 1, 1)


async def test_a_connection_is_cut_at_the_exact_byte_and_the_next_can_be_refused(echoed):
    relay, reader, writer = echoed
    relay.cut_after(3)
    writer.write(b"hello")
    assert b"hel".startswith(await reader.read())
    assert relay.sent_up == 3

    relay.refuse()
    reader, writer = await asyncio.open_connection("127.0.0.1", relay.port)
    assert await reader.read() == b""
    writer.close()
    assert (relay.opened, relay.refused, relay.open) == (1, 1, 0)


async def test_a_rate_slows_what_goes_up(echoed):
    relay, reader, writer = echoed
    relay.rate = 10_000
    started = asyncio.get_running_loop().time()
    writer.write(bytes(5000))
    await reader.readexactly(5000)
    assert asyncio.get_running_loop().time() - started > 0.4
