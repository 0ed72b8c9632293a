"""Steps the rate of changes up until over 1% of them take more than a second to be seen.

All members change, and a watch follows a few of them, so that it costs the hub little. A delay runs
from when the change was due, so a generator that falls behind cannot hide one.
"""

import asyncio
import contextlib
import math
import time
from collections import defaultdict

from muster_cli.client import Batch, Change, Interrupted, Listed, Where
from muster_proto.kinds import PODS, key_of
from tests.bench.meter import percentile, say, settle
from tests.bench.thousand.trial import Figure

_LIMIT_SECONDS = 1
_AIM = 10_000
_WATCHED = 20
_LEAST_TIMED = 100
_DRAIN_SECONDS = 30


async def churn(trial):
    watched = trial.sample(min(_WATCHED, math.ceil(len(trial.names) / 10)))
    best, failed = 0, None
    async with _sightings(trial, watched) as sightings:
        await settle()
        rates = list(trial.options.rates)
        while rates:
            rate = rates.pop(0)
            delay, cost, lag = await _step(trial, rate, watched, sightings)
            work = f"{rate:,} changes a second, 99th-percentile delay"
            work += f" (hub CPU {cost.hub:.2f} s in {cost.seconds:.1f} s, lag {lag * 1000:.0f} ms)"
            yield Figure(work, "ms", delay * 1000, generator=cost.generator, grows=False)
            if delay <= _LIMIT_SECONDS:
                best = rate
            elif failed is None:
                failed, rates = rate, [(best + rate) // 2]
    work = "highest rate with 99% seen within 1 s" + ("" if failed else ", none having failed")
    yield Figure(work, "a second", best, "aim", _AIM, grows=False)
    await trial.until_current()
    await settle()
    await trial.compare(watched[:3], [PODS.id])


async def _step(trial, rate, watched, sightings):
    # At a low rate, the watched members' share of the changes is too small for a percentile.
    least = _LEAST_TIMED * len(trial.names) / len(watched) / rate
    await trial.members.plan(rate=rate, seconds=max(trial.options.seconds, least))
    sightings.clear()
    with trial.measuring() as cost:
        changes, lag = await trial.members.churn(telling_of=watched)
        deadline, unseen = time.monotonic() + _DRAIN_SECONDS, changes
        while unseen and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
            unseen = [change for change in unseen if _delay(change, sightings) == math.inf]
    if unseen:
        say(f"{len(unseen):,} of {len(changes):,} changes were not seen in {_DRAIN_SECONDS} s")
    return percentile([_delay(change, sightings) for change in changes], 0.99), cost, lag


def _delay(change, sightings):
    """A later state of the pod counts, since the outbox merges changes."""
    wanted = math.inf if change.restarts is None else change.restarts
    seen = sightings.get((change.member, change.key), ())
    return next((moment for restarts, moment in seen if restarts >= wanted), math.inf) - change.due


@contextlib.asynccontextmanager
async def _sightings(trial, watched):
    sightings, listed = defaultdict(list), asyncio.Event()

    async def follow():
        async for part in trial.queries.stream(PODS, Where(members=watched), watch=True):
            if isinstance(part, Listed):
                listed.set()
            elif isinstance(part, Interrupted):
                say(f"the watch was interrupted: {part.why}")
            elif isinstance(part, Batch) and listed.is_set():
                now, gone = time.monotonic(), part.change is Change.DELETED
                for pod in part.objects:
                    restarts = math.inf if gone else pod.status.container_statuses[0].restart_count
                    key = key_of(pod.metadata.namespace, pod.metadata.name)
                    sightings[part.member, key].append((restarts, now))

    following = asyncio.create_task(follow())
    try:
        await asyncio.wait_for(listed.wait(), 120)
        yield sightings
    finally:
        if following.done():
            following.result()
        following.cancel()
