"""Order-independent digests, with which two ends find where their copies of a kind differ."""

from collections.abc import Iterable
from zlib import crc32

from xxhash import xxh3_64_intdigest

# A digest costs 8 bytes and an object several hundred, so the digests are about 0.1% of a full
# sync, and each changed object brings about 15 unchanged ones along.
_OBJECTS_PER_BUCKET = 16


def bucket_count(objects: int) -> int:
    return objects // _OBJECTS_PER_BUCKET + 1


def bucket_of(key: str, buckets: int) -> int:
    return crc32(key.encode()) % buckets


def digests(
    objects: Iterable[tuple[str, bytes]], buckets: int, *, onto: list[int] | None = None
) -> list[int]:
    """The key seeds each hash, so an object that is held under the wrong key counts as changed."""
    result = onto or [0] * buckets
    for key, data in objects:
        seed = crc32(key.encode())
        result[seed % buckets] ^= xxh3_64_intdigest(data, seed)
    return result
