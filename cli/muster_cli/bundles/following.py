"""Waits for a bundle, and shows its progress meanwhile."""

import asyncio
from collections.abc import Callable

from muster_cli import progress
from muster_cli.client import Fleet
from muster_cli.deadlines import deadline
from muster_cli.errors import Failure
from muster_cli.fleet import hub
from muster_cli.fleet.waiting import wake
from muster_cli.fleet.watching import following
from muster_hub.bundles.api import Bundle
from muster_kube.client import Client
from muster_kube.conditions import find
from muster_proto.delivery_pb2 import Result

# Some failures mend at once, as when a kind is served a moment after its CRD.
_FAILURE_SECONDS = 3


async def await_ready(client: Client, bundle: Bundle, *, timeout: float) -> None:
    name = bundle.metadata.name

    def is_over(latest: Bundle | None) -> bool:
        if latest is None:
            raise Failure(f"the bundle {name} has been deleted")
        ready = find(latest.status.conditions, "Ready")
        return bool(
            ready and ready.is_true and ready.observed_generation == latest.metadata.generation
        )

    await _until(client, name, is_over, timeout=timeout)
    progress.done(f"The bundle {name} is ready on every member that it chooses")


async def await_removal(client: Client, fleet: Fleet, bundle: Bundle, *, timeout: float) -> None:
    name, uid = bundle.metadata.name, bundle.metadata.uid
    await _until(client, name, lambda now: now is None or now.metadata.uid != uid, timeout=timeout)
    progress.done(f"Deleted the bundle {name}")
    rest = await fleet.deliveries(name, objects=True)
    if left := sum(r.state == Result.LEFT_BEHIND for each in rest for r in each.results):
        progress.note(f"Objects left behind: {left}. See them with: muster bundle status {name}")
    if away := [each.member for each in rest if each.state == "Removing"]:
        progress.note(f"The hub keeps the order for those that are away: {', '.join(away)}")


async def _until(
    client: Client, name: str, is_over: Callable[[Bundle | None], bool], *, timeout: float
) -> None:
    await hub.require_running(client)
    changed, said, failing_since = asyncio.Event(), "", None
    clock, more = asyncio.get_running_loop().time, f"See: muster bundle status {name}"
    async with (
        deadline(timeout, lambda: f"{name} has not finished after {timeout:g} s. {said} {more}"),
        following(client, Bundle, name, changed=changed) as read,
    ):
        while not is_over(latest := read()):
            changed.clear()
            ready = find(latest.status.conditions, "Ready") if latest else None
            if latest and ready and ready.observed_generation == latest.metadata.generation:
                failing_since = (failing_since or clock()) if ready.reason == "Failed" else None
                failed = failing_since is not None and clock() - failing_since >= _FAILURE_SECONDS
                if failed or ready.reason in ("NoMembers", "Paused"):
                    raise Failure(f"{name}: {ready.message.rstrip('.')}. {more}")
                if ready.message != said:
                    progress.note(said := ready.message)
            await wake(changed)
