"""Which objects an informer holds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from muster_proto.kinds import split_key

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Selection(Generic[T]):
    """The API server applies the namespace and the selectors; the informer applies the rest."""

    namespace: str = ""
    labels: str = ""
    fields: str = ""
    ignored_namespaces: frozenset[str] = frozenset()
    predicate: Callable[[T], bool] | None = None

    @property
    def params(self) -> dict[str, str]:
        return {"labelSelector": self.labels, "fieldSelector": self.fields}

    def admits(self, key: str, data: bytes, decode: Callable[[bytes], T]) -> bool:
        if self.ignored_namespaces and split_key(key)[0] in self.ignored_namespaces:
            return False
        return self.predicate is None or self.predicate(decode(data))
