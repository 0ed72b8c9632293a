"""`muster get`: prints the hub's answer as it arrives."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, closing
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from muster_cli import progress
from muster_cli.client import Batch, Change, Fleet, Gaps, Interrupted, Listed, Where
from muster_cli.errors import Failure, Usage
from muster_cli.output.documents import document
from muster_cli.output.gaps import GapTeller
from muster_cli.output.printer import Printer, View
from muster_proto.kinds import Reported

if TYPE_CHECKING:
    from muster_cli.output.sorting import Path

Stream: TypeAlias = AsyncGenerator[Batch[Reported] | Gaps | Listed[Reported] | Interrupted]


async def get(fleet: Fleet, kind: str, where: Where, view: View, *, sort_by: "Path | None") -> None:
    namespace = view.namespace(where.namespace or fleet.default_namespace)
    stream: Stream = fleet.stream(kind, replace(where, namespace=namespace), watch=view.watch)
    printer, gaps, found, listed = None, GapTeller(), 0, None
    async with aclosing(_sorted(stream, sort_by) if sort_by else stream) as parts:
        async for part in parts:
            if isinstance(part, Gaps):
                gaps.tell(part.reasons)
            elif isinstance(part, Interrupted):
                gaps.interrupted(part.why)
            else:
                printer = printer or Printer(part.kind, view)
                if isinstance(part, Listed):
                    listed = part.kind
                else:
                    printer.add(part)
                    found += len(part.objects)
                if listed:
                    printer.flush()
    assert printer and listed
    printer.close()

    place = f" in the namespace {namespace}" if namespace and listed.namespaced else ""
    if where.name and not found:
        raise Failure(f"no member has reported {listed.id} named {where.name!r}{place}")
    if not found and not view.format:
        progress.note(f"No {listed.id} found{place}")


async def _sorted(stream: Stream, path: "Path") -> Stream:
    """Sorts the list. The changes of a watch follow in their own order."""
    from muster_cli.output.sorting import Sorter  # Keeps sqlite3 off the path of other queries.

    with closing(Sorter()) as sorter:
        async with aclosing(stream):
            async for part in stream:
                if isinstance(part, Batch):
                    kind, member, stale = part.kind, part.member, part.stale
                    sorter.add(
                        (
                            path.key(document(kind, each, member, stale)),
                            member,
                            stale,
                            each.SerializeToString(),
                        )
                        for each in part.objects
                    )
                    continue
                if isinstance(part, Listed):
                    break
                yield part
            assert isinstance(part, Listed)
            if sorter.has_no_keys:
                raise Usage(
                    f"--sort-by: no object has {path.text}. See what they have with -o json"
                )
            for member, stale, data in sorter:
                objects = [part.kind.message.FromString(data)]
                yield Batch(part.kind, member, stale, Change.ADDED, objects)
            yield part
            async for part in stream:
                yield part
