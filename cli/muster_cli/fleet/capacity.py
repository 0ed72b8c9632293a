"""`muster top`."""

import json
import sys

from muster_cli import progress
from muster_cli.client import Fleet, Member, Room, Where, total
from muster_cli.output.gaps import GapTeller
from muster_cli.output.table import Table
from muster_kube.syntax.quantities import is_bytes

_FLEET = "(fleet)"


async def top(fleet: Fleet, where: Where, output: str | None) -> None:
    members = await fleet.members(where)
    GapTeller().tell({member.name: member.gap for member in members if member.gap})
    if partial := [member.name for member in members if member.is_partial]:
        progress.warn(f"The agent config hides some nodes or pods of {', '.join(partial)}")
    rooms = [member.rooms for member in members]
    whole = total(filter(None, rooms))
    if output == "json":
        items = [
            {"member": m.name, "stale": bool(m.gap), "partial": m.is_partial, "resources": _json(r)}
            for m, r in zip(members, rooms, strict=True)
        ]
        print(json.dumps({"members": items, "fleet": _json(whole)}, indent=4))
    elif not members:
        progress.note("No members found")
    else:
        headers = ("MEMBER", "RESOURCE", "ALLOCATABLE", "REQUESTED", "FREE", "REQUESTED%")
        table = Table(headers, sys.stdout)
        for name, held in (*zip(map(_label, members), rooms, strict=True), (_FLEET, whole)):
            for row in _rows(held, wide=output == "wide"):
                table.add([name, *row])
        table.flush()


def _label(member: Member) -> str:
    return member.name + "(stale)" * bool(member.gap)


def _rows(rooms: dict[str, Room] | None, *, wide: bool) -> list[list[str]]:
    if rooms is None:
        return [["<unknown>", "", "", "", ""]]
    return [
        [
            name,
            *(rounded(name, amount) for amount in (room.allocatable, room.requested, room.free)),
            f"{room.requested * 100 // room.allocatable}%" if room.allocatable else "-",
        ]
        for name, room in rooms.items()
        if wide or name == "memory" or not is_bytes(name)
    ]


def rounded(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    for power, suffix in ((40, "Ti"), (30, "Gi"), (20, "Mi")) if is_bytes(resource) else ():
        if abs(amount) >= 2**power:
            return f"{amount / 2**power:.2f}".rstrip("0").rstrip(".") + suffix
    return str(amount)


def _json(rooms: dict[str, Room] | None) -> dict[str, dict[str, int]] | None:
    if rooms is None:
        return None
    return {
        name: {"allocatable": room.allocatable, "requested": room.requested, "free": room.free}
        for name, room in rooms.items()
    }
