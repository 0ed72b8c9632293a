"""Waits for a program that has just been started, and says why if it never gets ready."""

import asyncio
from collections.abc import Awaitable, Callable

from muster_cli.errors import Failure
from muster_cli.local.processes import Process

_START_SECONDS = 120
_POLL_SECONDS = 0.05


async def until_ready(ready: Callable[[], Awaitable[bool]], *needed: Process) -> None:
    """Polls `ready`, which speaks for the last of `needed`. Fails at once if any of them ends."""
    try:
        async with asyncio.timeout(_START_SECONDS):
            while True:
                for process in needed:
                    if not process.running:
                        raise _failure(process, f"exited with code {await process.wait()}")
                if await ready():
                    return
                await asyncio.sleep(_POLL_SECONDS)
    except TimeoutError:
        raise _failure(needed[-1], f"was not ready after {_START_SECONDS} s") from None


def _failure(process: Process, what: str) -> Failure:
    last = process.last_log_line().rstrip(".") or "it wrote nothing"
    return Failure(f"{process.name} {what}: {last}. Its log is {process.log}")
