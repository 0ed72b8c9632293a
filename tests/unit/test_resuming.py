"""Which interruptions of a watch its reader hears of."""

import asyncio

from muster_cli.client import Interrupted
from muster_cli.client.resuming import without_brief_gaps

LOST = Interrupted("the replica stopped")


async def test_a_watch_that_resumes_at_once_says_nothing():
    async def watch():
        for part in ("before", LOST, "after"):
            yield part

    assert [part async for part in without_brief_gaps(watch())] == ["before", "after"]


async def test_a_lasting_gap_is_told_while_it_lasts_and_closing_ends_the_attempt():
    closed = asyncio.Event()

    async def watch():
        try:
            yield LOST
            await asyncio.Future()
        finally:
            closed.set()

    parts = without_brief_gaps(watch())
    assert await anext(parts) is LOST
    assert not closed.is_set()
    await parts.aclose()
    assert closed.is_set()
