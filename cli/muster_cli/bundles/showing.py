"""`bundle list` and `bundle status`."""

import asyncio
import json
import sys
from collections import Counter
from io import StringIO

from muster_cli import progress
from muster_cli.client import Delivery, Fleet
from muster_cli.errors import Failure
from muster_cli.fleet import hub
from muster_cli.output.table import Table
from muster_cli.output.text import printable
from muster_hub.bundles.api import Bundle, Counts
from muster_kube.client import Client
from muster_kube.conditions import find
from muster_kube.kubeconfig import Target
from muster_proto.delivery_pb2 import Result

_WATCH_SECONDS = 0.5


def state_of(result: Result) -> str:
    known = result.state in Result.State.values()
    return Result.State.Name(result.state).title().replace("_", "") if known else "Unknown"


async def list_bundles(target: Target, fleet: Fleet) -> None:
    async with Client(target) as client:
        await hub.require_installed(client)
        bundles, running = await client.list(Bundle), await hub.is_running(client)
    table = Table(("NAME", "REVISION", "READY", "UPDATED", "FAILED", "STAGE", "STATUS"), sys.stdout)
    for bundle in bundles:
        status, counts = bundle.status, bundle.status.members or Counts()
        ready = find(status.conditions, "Ready")
        figures = (
            status.revision,
            f"{counts.ready}/{counts.selected}",
            counts.updated,
            counts.failed,
        )
        reason = ready.reason if ready else "Pending"
        table.add([bundle.metadata.name, *map(str, figures), status.stage or "-", reason])
    try:
        if not running:
            raise Failure(f"nothing above is current: {hub.HUB_DOWN}")
        known = {bundle.metadata.name for bundle in bundles}
        others: dict[str, Counter[str]] = {}
        for each in await fleet.deliveries():
            if each.bundle not in known:
                others.setdefault(each.bundle, Counter())[each.state] += 1
        for name, states in others.items():
            summary = ", ".join(f"{state} on {count}" for state, count in sorted(states.items()))
            table.add([name, *"-----", summary])
    finally:
        table.flush()
    if not (bundles or others):
        progress.note("No bundles yet. Make one with: muster bundle apply NAME -f PATH")


async def status(
    target: Target, fleet: Fleet, name: str, *, member: str, as_json: bool, watch: bool
) -> None:
    shown = ""
    async with Client(target) as client:
        while True:
            bundle = await client.get(Bundle, name)
            deliveries = await fleet.deliveries(name, member=member, objects=True)
            if bundle is None and not deliveries:
                raise Failure(f"there is no bundle {name}. List them with: muster bundle list")
            numbers = {each.id: each.number for each in await fleet.revisions(name, content=False)}
            text = (_json if as_json else _text)(bundle, deliveries, numbers)
            if text != shown:
                redraw = "\x1b[H\x1b[2J" if sys.stdout.isatty() and not as_json else ""
                print((redraw or "\n" * bool(shown)) * watch + (shown := text), end="", flush=True)
            if not watch:
                return
            await asyncio.sleep(_WATCH_SECONDS)


def _text(bundle: Bundle | None, deliveries: list[Delivery], numbers: dict[str, int]) -> str:
    out = StringIO()
    if bundle is None:
        out.write("The hub has no such Bundle. This is what members still hold under its name.\n")
    else:
        ready = find(bundle.status.conditions, "Ready")
        summary = f"{ready.reason}. {ready.message}" if ready else "Pending"
        out.write(
            f"Revision {bundle.status.revision} (kept: {', '.join(map(str, numbers.values()))})\n"
        )
        out.write(printable(summary) + "\n")
        for each in bundle.status.awaiting_approval:
            out.write(f"Go on with: muster bundle approve {bundle.metadata.name} {each.stage}\n")
    out.write("\n" * bool(deliveries))
    table = Table(("MEMBER", "STAGE", "REVISION", "OBJECT", "STATE", "MESSAGE"), out)
    for delivery in deliveries:
        member = delivery.member + "(stale)" * delivery.stale
        first = member, delivery.stage or "-", str(numbers.get(delivery.revision, "-"))
        repeated = any(delivery.message.startswith(f"{r.object}: ") for r in delivery.results)
        table.add([*first, "(all)", delivery.state, "" if repeated else delivery.message])
        for result in delivery.results:
            table.add([*first, result.object, state_of(result), result.message])
    table.flush()
    return out.getvalue()


def _json(bundle: Bundle | None, deliveries: list[Delivery], numbers: dict[str, int]) -> str:
    members = [
        {
            "member": each.member,
            "stale": each.stale,
            "stage": each.stage,
            "revision": numbers.get(each.revision),
            "state": each.state,
            "message": each.message,
            "objects": [
                {"object": r.object, "state": state_of(r), "message": r.message}
                for r in each.results
            ],
        }
        for each in deliveries
    ]
    whole = {"status": bundle.manifest().get("status") if bundle else None, "members": members}
    return json.dumps(whole, indent=4) + "\n"
