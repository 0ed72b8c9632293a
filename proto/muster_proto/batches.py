"""Groups objects into messages of a bounded size."""

from collections.abc import Iterable, Iterator

from muster_proto.limits import BATCH_BYTES


def batches(objects: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Each batch ends with the object that takes it to BATCH_BYTES, and none is empty."""
    batch: list[bytes] = []
    size = 0
    for data in objects:
        batch.append(data)
        size += len(data)
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
