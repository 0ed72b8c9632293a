"""Whole `muster get` commands: beside kubectl on each context, and among 2,000,000 objects."""

import asyncio
import time

import sqlalchemy

from muster_cli.client import Fleet, Where
from muster_cli.local import programs
from muster_hub.api import MemberCluster
from muster_hub.inventory.edits import Replace, Seat
from muster_hub.inventory.writing.writer import Writer
from muster_kube.resource import Metadata
from muster_proto import objects_pb2 as objects
from muster_proto.batches import batches
from muster_proto.kinds import PODS
from tests.bench import changes, pods
from tests.bench.commands import MUSTER
from tests.bench.meter import Figure, command, medians, peak_mb, say, settle
from tests.harness.waiting import eventually

_EACH = 5_000
_MATCHES = 100
_PER_MEMBER = 2_000
_NEEDLES = {
    "label": ("-l", "needle=yes"),
    "name": ("needle",),
    "node": ("--field-selector", "spec.nodeName=needle"),
    "image": ("--image", "needle:1"),
    "`--unhealthy`": ("--unhealthy",),
}


async def run(stage):
    clusters = [await stage.cluster(f"third-{n}", pod_count=_EACH) for n in range(3)]
    async with await stage.fleet(*clusters) as fleet:
        await fleet.start()
        members = [await fleet.member(index).join() for index in range(3)]
        async for figure in _beside_kubectl(fleet):
            yield figure
        for member in members[1:]:
            await member.process.stop()
        async for figure in _among_many(fleet, members[0]):
            yield figure


def _get(fleet, *args):
    where = "-A", "--context", fleet.cluster.name
    return command(MUSTER, "get", "pods", *args, *where, env=fleet.environment)


async def _beside_kubectl(fleet):
    kubectl = (await programs.find("kubectl"))["kubectl"]
    env = fleet.environment | {"KUBECACHEDIR": str(fleet.directory / "kube")}

    async def loop(*args):
        get = kubectl, "get", "pods", "-A", *args, "--context"
        return b"".join([await command(*get, each.name, env=env) for each in fleet.clusters])

    key, value = next(iter(pods.pod(7)["metadata"]["labels"].items()))
    selector = "-l", f"{key}={value}"
    rows = [await each(*selector, "--no-headers") for each in (lambda *a: _get(fleet, *a), loop)]
    assert rows[0].count(b"\n") == rows[1].count(b"\n") > 0
    for work, args, rounds, target in (
        ("a label query over 3 members of 5,000 pods", selector, 7, 1 / 2),
        ("all 15,000 pods, as a table", (), 3, 1 / 3),
        ("all 15,000 pods, as JSON", ("-o", "json"), 1, 1 / 3),
    ):
        await settle()
        ours, theirs = await medians(
            lambda args=args: _get(fleet, *args), lambda args=args: loop(*args), rounds=rounds
        )
        yield Figure(work, "ms", ours, "kubectl on each", theirs, target)


async def _among_many(fleet, real):
    """The hub's own writer adds the rows while it is stopped, for members that are away."""
    example = await _examples(fleet, real)
    times = []
    for members, needles in ((range(3), _MATCHES), (range(3, 993), 0)):
        say(f"adding {len(members) * _PER_MEMBER:,} pods to the inventory")
        await fleet.hub.process.stop()
        await asyncio.to_thread(_fill, fleet, members, example, needles)
        for number in members:
            await fleet.client.create(MemberCluster(metadata=Metadata(name=f"away-{number}")))
        await fleet.hub.start()
        await eventually(lambda: _all_granted(fleet), timeout=300)
        await settle()
        for args in _NEEDLES.values():
            assert (await _get(fleet, *args, "--no-headers")).count(b"\n") == _MATCHES
        asks = [lambda args=args: _get(fleet, *args) for args in _NEEDLES.values()]
        times.append(await medians(*asks, rounds=5))
    for by, few, many in zip(_NEEDLES, *times, strict=True):
        yield Figure(f"100 by {by} among 2,001,000", "ms", many, "among 21,000", few, 3)
    async for figure in _reading_everything(fleet, real):
        yield figure


async def _all_granted(fleet):
    await asyncio.sleep(1)
    return all(member.status.conditions for member in await fleet.client.list(MemberCluster))


async def _examples(fleet, real):
    client = Fleet(fleet.cluster.target.kubeconfig, fleet.cluster.name)
    return [item.object async for item in client.list(PODS, Where(members=[real.name]))]


def _fill(fleet, members, examples, needles):
    database = sqlalchemy.create_engine(f"sqlite:///{fleet.hub.data_dir}/inventory.db")
    for number in members:
        rows = []
        for index in range(_PER_MEMBER):
            pod = objects.Pod()
            pod.CopyFrom(examples[(number * 7 + index) % len(examples)])
            pod.metadata.name += f"-{number}"
            pod.metadata.labels["pod-template-hash"] = f"{number}"
            if number == members[0] and index < needles:
                pod.metadata.name, pod.metadata.namespace = "needle", f"needle-{index}"
                pod.metadata.labels["needle"], pod.spec.node_name = "yes", "needle"
                pod.spec.containers[0].image, pod.status.phase = "needle:1", "Failed"
            rows.append(pod.SerializeToString(deterministic=True))
        with database.begin() as db:
            db.exec_driver_sql("BEGIN IMMEDIATE")
            everything = Replace(PODS.id, 1, frozenset({0}), batches(rows))
            Writer(db).apply([(Seat(f"away-{number}", "away"), everything)])
    database.dispose()


async def _reading_everything(fleet, real):
    targets = changes.names(range(200))
    await real.until("Healthy")
    setbacks = await real.metric("muster_agent_setbacks_total")

    async def slowest(some):
        async with changes.muster_watch(fleet, _EACH, "--member", real.name) as arrived:
            began, _ = await changes.paced(changes.restart, real.client, some, per_second=20)
            await eventually(lambda: len(arrived) == len(some))
        return max(changes.delays(began, arrived))

    quiet = await slowest(targets[:100])
    began, everything = time.perf_counter(), await fleet.spawn("get", "pods", "-A")
    lines, peak = 0, 0

    async def drain():
        nonlocal lines, peak
        while data := await everything.stdout.read(2**20):
            lines += data.count(b"\n")
            peak = peak_mb(everything.pid) if lines < 1_900_000 else peak

    _, _, busy = await asyncio.gather(drain(), everything.stderr.read(), slowest(targets[100:]))
    assert lines > 2_000_000
    assert await real.metric("muster_agent_setbacks_total") == setbacks
    yield Figure("all 2,001,000 pods, as a table", "s", time.perf_counter() - began)
    yield Figure("meanwhile, peak memory of the CLI", "MB", peak)
    yield Figure("meanwhile, peak memory of the hub", "MB", peak_mb(fleet.hub.process.pid))
    yield Figure("meanwhile, slowest of 100 changes to `get -w`", "ms", busy, "no query", quiet)
