"""Makes a live feed out of a question that the hub only answers once."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

_PAUSE_SECONDS = 0.5
# An open page keeps the hub busy for a fifth of the time at most, however large the fleet.
_PAUSE_PER_SECOND_ASKED = 4


@dataclass(frozen=True)
class Changes(Generic[T]):
    changed: dict[str, T]
    gone: list[str]


def changes(before: Mapping[str, T], now: Mapping[str, T]) -> Changes[T]:
    changed = {key: value for key, value in now.items() if before.get(key) != value}
    return Changes(changed, sorted(before.keys() - now.keys()))


async def answers(ask: Callable[[], Awaitable[T]]) -> AsyncIterator[T]:
    """The first answer, and then each one that differs from the last."""
    last: T | None = None
    while True:
        began = time.monotonic()
        answer = await ask()
        pause = (time.monotonic() - began) * _PAUSE_PER_SECOND_ASKED
        if answer != last:
            yield (last := answer)
        await asyncio.sleep(max(_PAUSE_SECONDS, pause))
