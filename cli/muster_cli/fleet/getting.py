"""`muster get`: prints the hub's answer as it arrives."""

import sys
import time
from contextlib import aclosing
from dataclasses import dataclass

from muster_cli import progress
from muster_cli.errors import Failure
from muster_cli.fleet.passes import Passes
from muster_cli.fleet.querying import ask
from muster_cli.output import columns
from muster_cli.output.documents import document
from muster_cli.output.table import Table
from muster_cli.output.text import printable
from muster_cli.output.writers import Format, ListWriter, write_events
from muster_kube.kubeconfig import Target
from muster_proto.kinds import KINDS, Kind, Reported
from muster_proto.query_pb2 import Coverage, Objects, Query

_NAMED_MEMBERS = 10


@dataclass(frozen=True, kw_only=True)
class View:
    output: str | None
    all_namespaces: bool
    headers: bool


async def get(
    target: Target, query: Query, view: View, *, namespace: str | None, address: str | None
) -> None:
    passes, kind = Passes(target), KINDS[query.kind]
    if kind.namespaced and not view.all_namespaces:
        query.namespace = namespace or passes.context.namespace
    if query.watch:
        from muster_cli.fleet.resuming import follow  # Keeps tenacity off the path of a list.

        answers = follow(passes, query, address=address)
    else:
        answers = ask(passes, query, address=address)

    printer, gaps, found, listed = _Printer(kind, view, watch=query.watch), _Gaps(), 0, False
    async with aclosing(answers):
        async for answer in answers:
            if answer.HasField("coverage"):
                gaps.tell(answer.coverage)
            elif answer.HasField("objects"):
                printer.add(answer.objects)
                found += len(answer.objects.objects)
            listed = listed or answer.HasField("listed")
            if listed:
                printer.flush()
    printer.close()

    place = f" in the namespace {query.namespace}" if query.namespace else ""
    if query.name and not found:
        raise Failure(f"no member has reported {kind.plural} named {query.name!r}{place}")
    if not found and view.output not in ("json", "yaml"):
        progress.note(f"No {kind.plural} found{place}")


class _Printer:
    def __init__(self, kind: Kind[Reported], view: View, *, watch: bool) -> None:
        self._kind = kind
        self._output = view.output
        self._watch = watch
        self._wide = view.output == "wide"
        self._namespaces = view.all_namespaces and kind.namespaced
        self._format: Format | None = None
        if view.output in ("json", "yaml"):
            self._format = "json" if view.output == "json" else "yaml"
        self._list = ListWriter(self._format, sys.stdout) if self._format and not watch else None
        first = [*(["EVENT   "] * watch), "MEMBER", *(["NAMESPACE"] * self._namespaces)]
        self._table = Table([*first, *columns.headers(kind, self._wide)], sys.stdout, view.headers)

    def add(self, batch: Objects) -> None:
        kind, member, change = self._kind, batch.member, Objects.Change.Name(batch.change)
        objects = map(kind.message.FromString, batch.objects)
        if self._format:
            documents = [document(kind, each, member, batch.stale) for each in objects]
            if self._list:
                self._list.add(documents)
            else:
                write_events(self._format, sys.stdout, change, documents)
        elif self._output == "name":
            prefix = f"{member}/{kind.name.lower()}"
            sys.stdout.writelines(f"{prefix}/{printable(each.metadata.name)}\n" for each in objects)
        else:
            now = time.time()
            first = [*([change] * self._watch), f"{member}(stale)" if batch.stale else member]
            for each in objects:
                place = [each.metadata.namespace] if self._namespaces else []
                self._table.add([*first, *place, *columns.row(kind, each, now, self._wide)])

    def flush(self) -> None:
        self._table.flush()
        sys.stdout.flush()

    def close(self) -> None:
        if self._list:
            self._list.close()


class _Gaps:
    """Names the members that the hub cannot vouch for, each time that changes."""

    def __init__(self) -> None:
        self._told: dict[str, str] = {}

    def tell(self, coverage: Coverage) -> None:
        gaps = {gap.member: gap.reason for gap in coverage.gaps}
        by_reason: dict[str, list[str]] = {}
        for member, reason in gaps.items():
            if self._told.get(member) != reason:
                by_reason.setdefault(reason, []).append(member)
        for reason, members in by_reason.items():
            for member in members[:_NAMED_MEMBERS]:
                progress.warn(f"{member} {reason}. Its rows may be old or missing")
            if rest := members[_NAMED_MEMBERS:]:
                progress.warn(f"The same goes for {', '.join(rest)}")
        if recovered := sorted(self._told.keys() - gaps.keys()):
            progress.note(f"No longer in doubt: {', '.join(recovered)}")
        self._told = gaps
