"""Keeps a watch going over lost connections, hub restarts and expired certificates."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import TypeVar

import tenacity

from muster_cli.client.calls import Denied
from muster_cli.client.results import Interrupted
from muster_cli.errors import Failure
from muster_kube.retry import backoff

A = TypeVar("A")

_BRIEF_SECONDS = 2


async def resumed(ask: Callable[[], AsyncGenerator[A]]) -> AsyncGenerator[A | Failure]:
    """Yields the failure at the start of each gap. One before the first answer is raised."""
    failures, begun = 0, False

    def can_go_on(error: BaseException) -> bool:
        return begun and isinstance(error, Failure) and not isinstance(error, Denied)

    def pause(attempt: tenacity.RetryCallState) -> float:
        return backoff(attempt, cap=3, failures=failures)

    retrying = tenacity.AsyncRetrying(retry=tenacity.retry_if_exception(can_go_on), wait=pause)
    async for attempt in retrying:
        failure: Failure | None = None
        try:
            async with aclosing(ask()) as answers:
                async for answer in answers:
                    failures, begun = 0, True
                    yield answer
        except Failure as error:
            failure = error
        if failure and can_go_on(failure) and not failures:
            yield failure
        failures += 1
        with attempt:  # No yield is inside it, because it would swallow the generator's closing.
            raise failure or Failure("the hub ended the watch")


async def without_brief_gaps(parts: AsyncGenerator[A]) -> AsyncGenerator[A]:
    """Drops an `Interrupted` that the watch soon recovers from, as by moving to another replica."""
    async with aclosing(parts):
        async for part in parts:
            if not isinstance(part, Interrupted):
                yield part
                continue
            # Not in a TaskGroup, which must not stay open over a yield.
            following = asyncio.ensure_future(anext(parts))
            try:
                await asyncio.wait([following], timeout=_BRIEF_SECONDS)
                if not following.done():
                    yield part
                yield await following
            finally:
                following.cancel()
                await asyncio.gather(following, return_exceptions=True)
