"""One member that floods, stalls or talks nonsense harms neither the hub nor the other members."""

import asyncio
import contextlib
import math
import time

from grpc import StatusCode

from muster_cli.local import samples
from muster_proto import limits
from muster_proto import link_pb2 as link
from muster_proto.objects_pb2 import ObjectMeta, Pod
from tests.harness.link import Puppet
from tests.harness.waiting import eventually

GARBAGE = b"\xff" * 64


def pod(name="name", namespace="space", labels=None):
    meta = ObjectMeta(name=name, namespace=namespace, labels=labels or {"label": "value"})
    return Pod(metadata=meta).SerializeToString()


def not_utf8(word):
    return pod(labels={"label": "value", "b": "c"}).replace(word, b"\xff" * len(word))


async def assert_flows(fleet, member):
    """Its change arrives, and it has never lost its session or its health."""
    namespace = await member.namespace()
    await samples.create(member.client, samples.pod("news", namespace))
    await eventually(lambda: member.inventory("pods", "-n", namespace))
    history = member.history("Healthy")
    assert history[history.index("True") :] == ["True"]
    assert fleet.hub.log.count(f'"member":"{member.name}","event":"member connected"') == 1


async def test_a_malformed_message_ends_its_senders_session_and_nothing_else(fleet):
    await fleet.start()
    bystander, puppet = await asyncio.gather(fleet.member().join(), Puppet.enrol(fleet))

    async def refused(saying, *steps):
        async with puppet.session() as session:
            for step in steps:
                await step(session)
            code, details = await session.ending()
        assert code is StatusCode.INVALID_ARGUMENT and saying in details, (saying, code, details)

    def live(session):
        return session.go_live()

    def report(**fields):
        return lambda session: session.report(**fields)

    await refused("cannot be parsed", lambda s: s.say(GARBAGE))
    await refused("cannot be parsed", lambda s: s.send(GARBAGE))
    await refused("second Hello", lambda s: s.say(puppet.hello()))
    await refused("is over", lambda s: s.state(roots=["x" * limits.CONTROL_BYTES]))
    await refused("expected message 1", lambda s: s.send(link.Report(sequence=7)))
    await refused("never reported", report(scope=link.Scope(kinds=["secrets"])))
    await refused("out of place", report(delta=link.Delta(objects=[pod()])))
    unwanted = report(chunk=link.Chunk(objects=[pod()]))
    await refused("out of place", lambda s: s.offer(0), lambda s: s.want(), unwanted)
    await refused("lacks", lambda s: s.offer(), lambda s: s.want(), report(end={"objects": 3}))
    await refused("digests", live, report(summary={"digests": [1] * limits.OBJECTS_PER_KIND}))
    crowd = ["k"] * (limits.OBJECTS_PER_MESSAGE + 1)
    await refused("has over", live, report(delta=link.Delta(deleted=crowd)))
    words = (b"name", b"space", b"label", b"value")
    for bad in (GARBAGE, pod(name=""), pod(name="a/b"), *map(not_utf8, words)):
        await refused("malformed", live, report(delta=link.Delta(objects=[pod("fine"), bad])))

    async with puppet.session() as session:
        await session.send(bytes(limits.MESSAGE_BYTES + 1))
        await session.ending()
        assert await session.data.code() is StatusCode.RESOURCE_EXHAUSTED
    async with puppet.channel() as channel:
        for method in ("muster.link.Link/Enrol", "grpc.health.v1.Health/Check"):
            call = channel.unary_unary(f"/{method}")(GARBAGE, timeout=30)
            assert await call.code() is StatusCode.INVALID_ARGUMENT
        call = channel.unary_stream("/muster.query.Inventory/Find")(GARBAGE, timeout=30)
        assert await call.code() is StatusCode.INVALID_ARGUMENT

    async with puppet.session(version="\x1b[2J" * 2000) as session:
        for moment in (math.nan, math.inf, -1e300):
            await session.say(link.FromMember(heartbeat=link.Heartbeat(sent_at=moment)))
        watches = [{"kind": "pods", "phase": 2, "error": "e" * 5000}, {"kind": "?", "phase": 99}]
        await session.state(kubernetes_version="\0" * 5000, pod_cidrs=["x"] * 999, watches=watches)
        await puppet.member.until("Healthy", "False", reason="WatchFailing")
        assert len(repr((await puppet.member.read()).status)) < 10_000
        shown = await fleet.muster("check", check=False)
        assert f"{puppet.name}: its agent is \\x1b[2J" in shown.out
        assert not session.control.done()

    assert await puppet.member.inventory("pods", "-A") == {}
    await assert_flows(fleet, bystander)


async def test_a_flood_is_slowed_or_refused_while_another_member_goes_on(fleet):
    await fleet.start()
    bystander, *puppets = await asyncio.gather(
        fleet.member().join(), *(Puppet.enrol(fleet) for _ in range(4))
    )
    caller, flapper, writer, comparer = puppets
    memory = await fleet.hub.metric("process_resident_memory_bytes")
    objects = await fleet.hub.metric("muster_hub_received_objects_total")
    began, codes, wants = time.monotonic(), [], []

    def allowed(rate):
        return rate.burst + rate.per_second * (time.monotonic() - began)

    def writes():
        return sum(state.metadata.name == flapper.name for state in fleet.seen) - written

    written = sum(state.metadata.name == flapper.name for state in fleet.seen)

    async def call():
        async with caller.channel() as channel:
            for _ in range(1000):
                codes.append(await channel.stream_unary("/muster.link.Link/Data")().code())
        await asyncio.Event().wait()

    async def flap():
        async with flapper.session() as session:
            for number in range(100_000):
                await session.state(kubernetes_version=f"v{number}", roots=["r" * 10_000])

    async def write():
        async with writer.session() as session:
            await session.go_live()
            for _ in range(100_000):
                await session.report(delta=link.Delta(objects=[pod(labels={"a": "b" * 10_000})]))

    async def compare():
        async with comparer.session() as session:
            await session.go_live()
            for _ in range(100_000):
                await session.report(summary=link.Summary(digests=[0]))
                wants.append(await session.want())

    async def has_passed_every_burst():
        received = await fleet.hub.metric("muster_hub_received_objects_total") - objects
        version = (await flapper.member.read()).status.kubernetes_version
        assert received > limits.REPORTS.burst and len(wants) > limits.SUMMARIES.burst
        assert int(version[1:] or 0) > limits.NEWS.burst
        return StatusCode.RESOURCE_EXHAUSTED in codes

    async with asyncio.timeout(120), asyncio.TaskGroup() as tasks:
        floods = [tasks.create_task(flood()) for flood in (call, flap, write, compare)]
        await eventually(has_passed_every_burst, 90)
        await assert_flows(fleet, bystander)
        received = await fleet.hub.metric("muster_hub_received_objects_total") - objects
        version = (await flapper.member.read()).status.kubernetes_version
        grown = await fleet.hub.metric("process_resident_memory_bytes") - memory
        for flood in floods:
            flood.cancel()

    assert codes.count(StatusCode.ABORTED) <= allowed(limits.CALLS)
    assert received <= allowed(limits.REPORTS)
    assert len(wants) <= allowed(limits.SUMMARIES)
    assert int(version[1:]) <= allowed(limits.NEWS)
    assert writes() <= allowed(limits.NEWS) + 5, "a few are those of its connecting"
    assert grown < 64 * limits.MIB


async def test_a_member_past_the_snapshot_limit_waits_and_those_that_stall_make_way(fleet):
    await fleet.start()
    *stallers, late, jumper = await asyncio.gather(
        *(Puppet.enrol(fleet) for _ in range(limits.CONCURRENT_SNAPSHOTS + 2))
    )

    async def snapshots(state):
        return await fleet.hub.metric("muster_hub_snapshots", state=state)

    async with contextlib.AsyncExitStack() as stack:
        *stalled, waiting, jumping = [
            await stack.enter_async_context(each.session()) for each in (*stallers, late, jumper)
        ]
        for session in stalled:
            await session.offer()
        for session in stalled:
            await session.want()
            await session.report(chunk=link.Chunk(objects=[pod()]))
        assert await snapshots("sending") == limits.CONCURRENT_SNAPSHOTS

        await jumping.go_live()  # It has nothing to send, so it needs no place.
        assert not any(session.control.done() for session in stalled)

        await waiting.offer()
        await waiting.want()
        ended = await eventually(lambda: [each for each in stalled if each.control.done()])
        code, details = await ended[0].ending()
        assert code is StatusCode.RESOURCE_EXHAUSTED and "too slow" in details
        await waiting.report(chunk=link.Chunk(objects=[pod()]))
        await waiting.report(end=link.End(objects=1))
        assert list(await eventually(lambda: late.member.inventory("pods", "-A"))) == ["name"]

    async def all_given_back():
        return (await snapshots("sending"), await snapshots("waiting")) == (0, 0)

    await eventually(all_given_back)
