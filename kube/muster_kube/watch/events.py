"""What an informer tells its subscribers.

Objects travel as bytes and are decoded on each access, so that a subscriber that only passes them
on pays nothing, and no two subscribers share a mutable object.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeAlias, TypeVar

T = TypeVar("T")


@dataclass(slots=True)
class _Change(Generic[T]):
    key: str
    data: bytes = field(repr=False)
    decode: Callable[[bytes], T] = field(repr=False)
    continues: bool = field(default=False, kw_only=True)
    """Whether more of the same state dump follows at once."""

    @property
    def object(self) -> T:
        return self.decode(self.data)


@dataclass(slots=True)
class Added(_Change[T]):
    pass


@dataclass(slots=True)
class Updated(_Change[T]):
    old_data: bytes = field(repr=False)

    @property
    def old(self) -> T:
        return self.decode(self.old_data)


@dataclass(slots=True)
class Deleted(_Change[T]):
    """`object` is the last state that subscribers were told of."""


@dataclass(slots=True)
class InitialListComplete:
    continues: bool = False


Change: TypeAlias = Added[T] | Updated[T] | Deleted[T]
Event: TypeAlias = Added[T] | Updated[T] | Deleted[T] | InitialListComplete
