"""Waiting that ends in a message."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from muster_cli.errors import Failure


@asynccontextmanager
async def deadline(seconds: float, why: str | Callable[[], str]) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError as error:
        raise Failure(why if isinstance(why, str) else why()) from error
