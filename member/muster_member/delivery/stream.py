"""The agent's end of one session's delivery stream."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable

from muster_member.delivery.desk import Desk
from muster_proto.delivery_pb2 import Parcel, Receipts
from muster_proto.limits import BATCH_BYTES

_PACE_SECONDS = 0.02


async def whole(messages: AsyncIterable[Parcel]) -> AsyncIterator[Parcel]:
    """Puts a parcel that came in several messages together."""
    slices: list[bytes] = []
    async for parcel in messages:
        if parcel.imported.continues:
            slices += parcel.imported.slices
            continue
        if slices:
            parcel.imported.slices.extend(slices)
            slices = []
        yield parcel


async def send_receipts(desk: Desk, write: Callable[[Receipts], Awaitable[None]]) -> None:
    """All of them first, and then each one that changes."""
    changed: set[str] = set()
    wake = asyncio.Event()

    def notice(name: str) -> None:
        changed.add(name)
        wake.set()

    async def send(names: Iterable[str], *, complete: bool) -> None:
        message, size = Receipts(), 0
        for name in names:
            if receipt := desk.receipts.get(name):
                message.receipts.append(receipt)
                size += receipt.ByteSize()
            else:
                message.gone.append(name)
            if size >= BATCH_BYTES:
                await write(message)
                message, size = Receipts(), 0
        message.complete = complete
        await write(message)

    await desk.bundles_accounted.wait()
    await desk.imports_accounted.wait()
    desk.on_receipt = notice
    await send(list(desk.receipts), complete=True)
    while True:
        await wake.wait()
        wake.clear()
        names = list(changed)
        changed.clear()
        await send(names, complete=False)
        await asyncio.sleep(_PACE_SECONDS)
