"""Prints batches of objects in the format that `-o` asks for."""

import sys
import time
from dataclasses import dataclass

from muster_cli.client import Batch
from muster_cli.output import columns
from muster_cli.output.documents import document
from muster_cli.output.table import Table
from muster_cli.output.text import printable
from muster_cli.output.writers import Format, ListWriter, write_events
from muster_proto.kinds import Kind, Reported


@dataclass(frozen=True, kw_only=True)
class View:
    output: str | None
    all_namespaces: bool
    headers: bool
    watch: bool

    @property
    def format(self) -> Format | None:
        return "json" if self.output == "json" else "yaml" if self.output == "yaml" else None

    @property
    def event_header(self) -> list[str]:
        # As wide as MODIFIED, so that a watch's columns do not move.
        return ["EVENT   "] * self.watch

    def namespace(self, chosen: str) -> str:
        return "" if self.all_namespaces else chosen


class Printer:
    def __init__(self, kind: Kind[Reported], view: View) -> None:
        self._view = view
        self._wide = view.output == "wide"
        self._namespaces = view.all_namespaces and kind.namespaced
        self._list = ListWriter(view.format, sys.stdout) if view.format and not view.watch else None
        first = [*view.event_header, "MEMBER", *(["NAMESPACE"] * self._namespaces)]
        self._table = Table([*first, *columns.headers(kind, self._wide)], sys.stdout, view.headers)

    def add(self, batch: Batch[Reported]) -> None:
        kind, member, view = batch.kind, batch.member, self._view
        if view.format:
            documents = [document(kind, each, member, batch.stale) for each in batch.objects]
            if self._list:
                self._list.add(documents)
            else:
                write_events(view.format, sys.stdout, batch.change.value, documents)
        elif view.output == "name":
            prefix = f"{member}/{kind.name.lower()}.{kind.group}".removesuffix(".")
            names = (printable(f"{prefix}/{each.metadata.name}") for each in batch.objects)
            sys.stdout.writelines(f"{name}\n" for name in names)
        else:
            now = time.time()
            first = [*([batch.change.value] * view.watch), member + "(stale)" * batch.stale]
            for each in batch.objects:
                place = [each.metadata.namespace] if self._namespaces else []
                self._table.add([*first, *place, *columns.row(kind, each, now, self._wide)])

    def flush(self) -> None:
        self._table.flush()
        sys.stdout.flush()

    def close(self) -> None:
        if self._list:
            self._list.close()
