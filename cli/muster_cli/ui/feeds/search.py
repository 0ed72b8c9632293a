"""A live search of the inventory."""

import asyncio
import contextlib
import time
from collections.abc import Mapping

from muster_cli.client import Batch, Fleet, Gaps, Interrupted, Where
from muster_cli.ui.events import Page
from muster_cli.ui.feeds.matches import Matches
from muster_kube.waiting import wait_at_most
from muster_proto.kinds import PODS, Kind, Reported

# A watch costs memory for every match, shown or not.
_MOST_FOLLOWED = 50_000
_PACE_SECONDS = 0.25
_AGEING_SECONDS = 5


async def feed(fleet: Fleet, query: Mapping[str, str], page: Page) -> None:
    matches, changed = Matches(wide="wide" in query), asyncio.Event()
    asked: Kind[Reported] | str = query.get("kind") or PODS
    stream = fleet.stream(asked, _where(query), watch=True)
    interrupted = False

    async def keep_showing(kind: Kind[Reported]) -> None:
        while True:
            changed.clear()
            if not interrupted:
                await page.show(matches.news(kind, time.time(), following=True))
            await asyncio.sleep(_PACE_SECONDS)
            await wait_at_most(_AGEING_SECONDS, changed)

    showing = None
    async with asyncio.TaskGroup() as tasks, contextlib.aclosing(stream):
        async for part in stream:
            interrupted = isinstance(part, Interrupted)
            changed.set()
            if isinstance(part, Interrupted):
                await page.interrupted(part.why)
            elif isinstance(part, Gaps):
                matches.gaps = part.reasons
            elif isinstance(part, Batch):
                matches.apply(part)
                if len(matches) > _MOST_FOLLOWED:
                    if showing:
                        showing.cancel()
                    await page.show(matches.news(part.kind, time.time(), following=False))
                    return
            else:
                showing = tasks.create_task(keep_showing(part.kind), name="show matches")


def _where(query: Mapping[str, str]) -> Where:
    return Where(
        namespace=query.get("namespace", ""),
        name=query.get("name", ""),
        labels=query.get("labels", ""),
        fields=query.get("fields", ""),
        image=query.get("image", ""),
        unhealthy="unhealthy" in query,
        members=query.get("members", "").replace(",", " ").split(),
        member_selector=query.get("memberLabels", ""),
    )
