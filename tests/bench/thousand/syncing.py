"""The hub starts again among enrolled members: with no inventory, and with the one it had."""

import asyncio
import time

from tests.bench.meter import peak_mb, say, settle
from tests.bench.thousand.trial import Figure, count, cpu

_FLIPS_SECONDS = 3


async def ingest(trial):
    """From when the hub serves, so the time includes the agents' backoff."""
    await settle()
    await trial.fleet.hub.process.stop()
    await asyncio.to_thread(trial.store.empty)
    await trial.start_hub()
    with trial.measuring() as trial.ingest:
        await trial.until_current()
    yield trial.ingest.time("ingest")
    yield Figure("ingest, peak memory of the hub", "MB", peak_mb(trial.hub))
    received = await trial.fleet.hub.metric("muster_hub_received_objects_total")
    assert received >= trial.objects, (received, trial.objects)
    say(f"{received:,.0f} objects received for {trial.objects:,}, in {trial.ingest.hub:.1f} s CPU")
    await trial.compare()
    floor, rows = await asyncio.to_thread(trial.store.floor, trial.fleet.directory / "floor.db")
    assert rows >= trial.objects, (rows, trial.objects)
    yield trial.ingest.hub_cpu("ingest", "bare SQLite", floor, 4)


async def restart(trial):
    """From the kill. One pod of each member changes while the hub is away."""
    await settle()
    await trial.members.plan(rate=100 * len(trial.names), seconds=0.01)
    since, generator, began = len(trial.fleet.seen), cpu(trial.members.pid), time.monotonic()
    await trial.fleet.hub.process.kill()
    await asyncio.gather(trial.members.churn(), trial.start_hub())
    await trial.until_current()
    seconds, generator = time.monotonic() - began, cpu(trial.members.pid) - generator
    used, work = cpu(trial.hub), "hub killed, to every member current"
    yield Figure(work, "s", seconds, "ingest", trial.ingest.seconds, 1 / 3, generator)
    yield Figure("hub killed, CPU of the next", "s", used, generator=generator)
    await trial.compare()
    await asyncio.sleep(_FLIPS_SECONDS)
    await settle()
    yield count("hub killed, condition flips", "flips", len(list(trial.flips(since))))
