"""Carries a feed to a page as server-sent events. static/events.js is the other end."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeAlias

import msgspec
from aiohttp import web

from muster_cli.client import Denied, Failure, Fleet, Usage

# The page takes silence for a hung process.
_HEARTBEAT_SECONDS = 2


class Page:
    def __init__(self, response: web.StreamResponse) -> None:
        self._response = response

    async def show(self, message: object) -> None:
        """The page is live from now until `interrupted`."""
        await self.send("message", message)

    async def interrupted(self, why: str) -> None:
        await self.send("interrupted", why)

    async def send(self, event: str, data: object) -> None:
        await self._response.write(
            b"event: %b\ndata: %b\n\n" % (event.encode(), msgspec.json.encode(data))
        )


Feed: TypeAlias = Callable[[Fleet, Mapping[str, str], Page], Awaitable[None]]


async def respond(feed: Feed, fleet: Fleet, request: web.Request) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    page = Page(response)
    try:
        await response.prepare(request)
        await page.send("hello", fleet.context)
        async with asyncio.TaskGroup() as tasks:
            heartbeat = tasks.create_task(_beat(page), name="heartbeat")
            await _run(feed, fleet, request.query, page)
            heartbeat.cancel()
    except* ConnectionError:
        pass  # The tab has closed.
    return response


async def _run(feed: Feed, fleet: Fleet, query: Mapping[str, str], page: Page) -> None:
    try:
        await feed(fleet, query, page)
        await page.send("end", None)
    except* (Usage, Denied) as errors:
        await page.send("refused", str(errors.exceptions[0]))
    except* Failure as errors:  # The page asks again.
        await page.interrupted(str(errors.exceptions[0]))


async def _beat(page: Page) -> None:
    while True:
        await asyncio.sleep(_HEARTBEAT_SECONDS)
        await page.send("heartbeat", None)
