"""The agent's end of one session's delivery stream."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from muster_member.delivery.deliveries import Deliveries
from muster_proto.delivery_pb2 import Receipts
from muster_proto.limits import BATCH_BYTES

_PACE_SECONDS = 0.02


async def send_receipts(
    deliveries: Deliveries, write: Callable[[Receipts], Awaitable[None]]
) -> None:
    """All of them first, and then each one that changes."""
    changed: set[str] = set()
    wake = asyncio.Event()

    def notice(name: str) -> None:
        changed.add(name)
        wake.set()

    async def send(names: Iterable[str], *, complete: bool) -> None:
        message, size = Receipts(), 0
        for name in names:
            if receipt := deliveries.receipts.get(name):
                message.receipts.append(receipt)
                size += receipt.ByteSize()
            else:
                message.gone.append(name)
            if size >= BATCH_BYTES:
                await write(message)
                message, size = Receipts(), 0
        message.complete = complete
        await write(message)

    await deliveries.accounted.wait()
    deliveries.on_receipt = notice
    await send(list(deliveries.receipts), complete=True)
    while True:
        await wake.wait()
        wake.clear()
        names = list(changed)
        changed.clear()
        await send(names, complete=False)
        await asyncio.sleep(_PACE_SECONDS)
