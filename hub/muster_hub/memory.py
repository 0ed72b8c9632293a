"""Gives memory back to the system after a burst of snapshots."""

import asyncio
import ctypes
from collections.abc import Callable

from muster_proto.limits import MIB

_LOOK_SECONDS = 5
_BURST_BYTES = 64 * MIB


async def trim_after_bursts(received_bytes: Callable[[], int]) -> None:
    """glibc keeps whatever is freed below a block that is still in use, until it is asked."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    trimmed = before = 0
    while trim:
        await asyncio.sleep(_LOOK_SECONDS)
        now = received_bytes()
        if now - trimmed > _BURST_BYTES and now - before < MIB:
            await asyncio.to_thread(trim, 0)
            trimmed = now
        before = now
