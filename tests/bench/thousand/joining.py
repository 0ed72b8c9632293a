"""All members join at once, beside the same writes made directly."""

import asyncio
import json
import statistics
import time

from muster_kube.client import Client
from muster_kube.conditions import is_true
from muster_kube.kubeconfig import Target
from muster_kube.resource import Resource
from tests.bench.meter import say, settle
from tests.bench.thousand.trial import (
    PATIENCE_SECONDS,
    Figure,
    count,
    installed,
    listed,
    without_leases,
)
from tests.harness.fleet import MERGE
from tests.harness.simulated import enrol
from tests.harness.simulated.inviting import WRITERS

# Why a member that is on its way in is not Healthy yet.
_ARRIVING = ("NotEnrolled", "NotConnected", "Connecting", "Syncing")
_CREATED_FIRST = ("memberclusters", "namespaces", "roles")


async def join(trial):
    fleet, ready, read = trial.fleet, {}, 0

    async def all_ready():
        nonlocal read
        for member in fleet.seen[read:]:
            if is_true(member.status.conditions, "ReadyToJoin"):
                ready.setdefault(member.metadata.name, time.monotonic())
        read = len(fleet.seen)
        return len(ready) == len(trial.names)

    async def all_healthy():
        last = {member.metadata.name: member for member in fleet.seen}
        return all(c.is_true for member in last.values() for c in member.status.conditions)

    await settle()
    before = await trial.writes()
    with trial.measuring() as trial.join:
        async with asyncio.timeout(PATIENCE_SECONDS + 5), asyncio.TaskGroup() as tasks:
            enrolling = tasks.create_task(enrol(fleet.client, trial.members))
            await trial.until(all_ready, "every member to be ReadyToJoin")
    trial.join_writes = without_leases(await trial.writes() - before)
    yield trial.join.time("join, to all ReadyToJoin")
    yield trial.join.hub_cpu("join")
    yield Figure("join, API writes", "writes", trial.join_writes.total())
    say(listed(trial.join_writes))

    waits = [ready[name] - started for name, started in enrolling.result().items()]
    work = "join, longest from an invitation to ReadyToJoin"
    yield Figure(work, "s", max(waits), "median", statistics.median(waits), grows=False)
    await trial.until(all_healthy, "every condition to hold")
    await trial.until_current()
    yield count("join, failed attempts and lost sessions", "times", await trial.members.setbacks())
    yield count("join, marked unhealthy", "members", len(_marked_unhealthy(fleet.seen)))


def _marked_unhealthy(seen):
    healthy, marked = set(), set()
    for member in seen:
        name = member.metadata.name
        for condition in (c for c in member.status.conditions if c.type == "Healthy"):
            if condition.is_true:
                healthy.add(name)
            elif name in healthy or condition.reason not in _ARRIVING:
                marked.add(name)
    return marked


async def beside_floor(trial):
    """On a new API server, with the bodies that one real member's objects have."""
    example = trial.names[0]
    collections = {key[1:4] for key in trial.join_writes}
    models = {each: await _model(trial.fleet.client, each, example) for each in collections}
    async with (
        installed(trial.stage, "floor") as floor,
        Client(Target(floor.hub.kubeconfig, None)) as as_hub,
    ):
        remaining = iter(enumerate(trial.names))

        async def writer():
            for number, name in remaining:
                own = {key: text.replace(example, name) for key, text in models.items()}
                share = _share(trial.join_writes, number, len(trial.names))
                await _write(floor.client, as_hub, share, own)

        await settle()
        began = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            for _ in range(WRITERS):
                tasks.create_task(writer())
        seconds = time.monotonic() - began
    yield Figure("the join's writes, made directly", "s", seconds, grows=False)
    floor, work = seconds + trial.ingest.seconds, "join, to all ReadyToJoin"
    yield trial.join.time(work, "those writes and the ingest", floor, 2)


async def _model(client, collection, member):
    group, version, plural = collection
    api_version = f"{group}/{version}".removeprefix("/")
    found = json.loads(await client.request("GET", Resource(api_version, "", plural).path()))
    for item in found["items"]:
        meta = item["metadata"]
        if member in meta["name"] or member in meta.get("namespace", ""):
            kept = {key: meta[key] for key in ("name", "namespace", "labels") if key in meta}
            head = {"apiVersion": api_version, "kind": found["kind"].removesuffix("List")}
            return json.dumps(item | head | {"metadata": kept})
    raise AssertionError(f"the join wrote {plural}, but {member} has none")


def _share(writes, number, members):
    """One member's part of them, in an order that works."""

    def order(key):
        verb, _, _, resource, _ = key
        return verb != "POST", (*_CREATED_FIRST, resource).index(resource)

    for key in sorted(writes, key=order):
        each, extra = divmod(writes[key], members)
        yield from [key] * (each + (number < extra))


async def _write(admin, hub, writes, models):
    stored = {}
    for serial, (verb, group, version, plural, subresource) in enumerate(writes):
        model = json.loads(models[group, version, plural])
        meta, resource = model["metadata"], Resource(model["apiVersion"], model["kind"], plural)
        path = resource.path(meta.get("namespace", ""), meta["name"], subresource)
        # The API server would not store an update that changes nothing.
        news = {"annotations": {"serial": str(serial)}}
        if verb == "POST":
            meta["name"] += f"-{serial}" if plural in stored else ""
            client = admin if plural == "memberclusters" else hub
            answer = await client.request(verb, path.rpartition("/")[0], body=model)
            stored.setdefault(plural, json.loads(answer))
            continue
        if verb == "PATCH":
            answer = await hub.request(verb, path, body={"metadata": news}, content_type=MERGE)
        else:
            assert verb == "PUT", f"the floor cannot make a {verb} of {plural}"
            body = model | {"metadata": stored[plural]["metadata"] | news}
            body["metadata"].pop("managedFields", None)
            if subresource:
                body["status"]["agentVersion"] = str(serial)
            answer = await hub.request(verb, path, body=body)
        stored[plural] = json.loads(answer)
