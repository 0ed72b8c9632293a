"""`muster get serviceimports`."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import aclosing
from dataclasses import replace

from muster_cli import progress
from muster_cli.client import Change, Fleet, Imports, ImportStanding, Interrupted, Where
from muster_cli.errors import Failure
from muster_cli.output.printer import View
from muster_cli.output.table import Table
from muster_cli.output.text import printable
from muster_cli.output.writers import ListWriter, write_events
from muster_cli.services import wording
from muster_cli.services.cautions import Cautions
from muster_cli.services.documents import document
from muster_cli.services.kind import SERVICE_IMPORTS


async def get(fleet: Fleet, where: Where, view: View) -> None:
    where = replace(where, namespace=view.namespace(where.namespace or fleet.default_namespace))
    if view.watch:
        await _watch(fleet, where, view)
        return
    imports = await find(fleet, where)
    Cautions().tell(imports)
    Printer(view).print((Change.ADDED, each) for each in imports.services.values())
    if not imports.services and not view.format:
        progress.note(f"No serviceimports found{_place(where)}")


async def find(fleet: Fleet, where: Where) -> Imports:
    """Fails if `where` has a name that nothing has."""
    imports = await fleet.service_imports(where)
    if where.name and not imports.services:
        Cautions().tell(imports)
        raise Failure(
            f"no serviceimport named {where.name!r} is found{_place(where)}. "
            "See what is exported with: muster get serviceexports -A"
        )
    return imports


def catch_up(
    shown: dict[str, ImportStanding], now: Imports
) -> Iterator[tuple[Change, ImportStanding]]:
    for key in sorted(shown.keys() - now.services.keys()):
        # A hub that has just started does not know yet. That is no deletion.
        if not any(each.member in now.unheard for each in shown[key].exporters):
            yield Change.DELETED, shown.pop(key)
    for key, standing in now.services.items():
        before, shown[key] = shown.get(key), standing
        if before != standing:
            yield Change.ADDED if before is None else Change.MODIFIED, standing


class Printer:
    def __init__(self, view: View) -> None:
        self._view = view
        self._wide = view.output == "wide"
        first = [*view.event_header, *(["NAMESPACE"] * view.all_namespaces), "NAME"]
        headers = [*first, *wording.HEADERS, *(wording.WIDE_HEADERS * self._wide)]
        self._table = Table(headers, sys.stdout, view.headers)

    def print(self, events: Iterable[tuple[Change, ImportStanding]]) -> None:
        """Without a watch, `events` must be the whole list."""
        view, now = self._view, time.time()
        if view.format and not view.watch:
            writer = ListWriter(view.format, sys.stdout)
            writer.add([document(standing) for _, standing in events])
            writer.close()
            return
        for change, standing in events:
            service = standing.service
            if view.format:
                write_events(view.format, sys.stdout, change.value, [document(standing)])
            elif view.output == "name":
                kind = SERVICE_IMPORTS
                print(printable(f"{kind.name.lower()}.{kind.group}/{service.name}"))
            else:
                first = [change.value] * view.watch + [service.namespace] * view.all_namespaces
                cells = wording.cells(standing, now, wide=self._wide)
                self._table.add([*first, service.name, *cells])
        self._table.flush()
        sys.stdout.flush()


async def _watch(fleet: Fleet, where: Where, view: View) -> None:
    printer, cautions = Printer(view), Cautions()
    shown: dict[str, ImportStanding] = {}
    async with aclosing(fleet.watch_service_imports(where)) as moments:
        async for imports in moments:
            if isinstance(imports, Interrupted):
                cautions.interrupted(imports.why)
            else:
                cautions.tell(imports)
                printer.print(catch_up(shown, imports))


def _place(where: Where) -> str:
    return f" in the namespace {where.namespace}" if where.namespace else ""
