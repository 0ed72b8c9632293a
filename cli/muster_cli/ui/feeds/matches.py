"""What a search has found, and which of it the page does not have yet. No I/O."""

import heapq
from dataclasses import dataclass

from muster_cli.client import Batch, Change
from muster_cli.output import columns
from muster_cli.output.text import printable
from muster_proto.health import is_unhealthy
from muster_proto.kinds import Kind, Reported

_ROWS = 500

_Key = tuple[str, str, str]


@dataclass(frozen=True)
class Row:
    member: str
    cells: list[str]
    unhealthy: bool


@dataclass(frozen=True, kw_only=True)
class News:
    headers: list[str]
    changed: dict[str, Row]
    order: list[str] | None
    """The keys of the rows to show. `None` if they are as before."""
    total: int
    gaps: dict[str, str]
    following: bool


class Matches:
    """Holds more than it shows, so that a deleted row makes room for the next."""

    def __init__(self, *, wide: bool) -> None:
        self._wide = wide
        self._objects: dict[_Key, bytes] = {}
        self._shown: dict[str, Row] = {}
        self.gaps: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._objects)

    def apply(self, batch: Batch[Reported]) -> None:
        for each in batch.objects:
            key = batch.member, printable(each.metadata.namespace), printable(each.metadata.name)
            if batch.change is Change.DELETED:
                self._objects.pop(key, None)
            else:
                self._objects[key] = each.SerializeToString()

    def news(self, kind: Kind[Reported], now: float, *, following: bool) -> News:
        before, first = self._shown, heapq.nsmallest(_ROWS, self._objects)
        self._shown = shown = {"/".join(key): self._row(kind, key, now) for key in first}
        return News(
            headers=[*(["NAMESPACE"] * kind.namespaced), *columns.headers(kind, self._wide)],
            changed={key: row for key, row in shown.items() if before.get(key) != row},
            order=None if shown.keys() == before.keys() else list(shown),
            total=len(self),
            gaps={member: printable(reason) for member, reason in self.gaps.items()},
            following=following,
        )

    def _row(self, kind: Kind[Reported], key: _Key, now: float) -> Row:
        (member, namespace, _), found = key, kind.message.FromString(self._objects[key])
        cells = [*([namespace] * kind.namespaced), *columns.row(kind, found, now, self._wide)]
        return Row(member, cells, is_unhealthy(found))
