"""Waits for a member's conditions."""

import asyncio

from muster_cli import progress
from muster_cli.deadlines import deadline
from muster_cli.errors import Failure
from muster_cli.fleet import hub
from muster_cli.fleet.watching import following
from muster_hub.api import MemberCluster
from muster_kube.client import Client
from muster_kube.conditions import Condition, find
from muster_kube.kubeconfig import Target
from muster_kube.waiting import wait_at_most


def current(member: MemberCluster, type_: str) -> Condition | None:
    """The condition, unless it is from before the last change of the spec."""
    found = find(member.status.conditions, type_)
    return found if found and found.observed_generation == member.metadata.generation else None


async def wait(target: Target, name: str, type_: str, status: str, *, timeout: float) -> None:
    async with Client(target) as client:
        await until(client, await hub.require_member(client, name), type_, status, timeout=timeout)
    progress.done(f"{name}: {type_} is {status}")


async def until(
    client: Client, member: MemberCluster, type_: str, status: str, *, timeout: float
) -> None:
    """What a hub wrote before it died does not count."""
    name, changed = member.metadata.name, asyncio.Event()
    seen, running = current(member, type_), await hub.is_running(client)
    if running and seen and seen.status == status:
        return
    if not running:
        progress.warn(hub.HUB_DOWN)

    def why() -> str:
        if not running:
            return hub.HUB_DOWN
        if seen is None:
            return f"the hub has not looked at {name} after {timeout:g} s. See: muster check"
        return f"{name}: {type_} is still {seen.status} after {timeout:g} s. {seen.message}"

    async with (
        deadline(timeout, why),
        following(client, MemberCluster, name, changed=changed) as read,
    ):
        while True:
            changed.clear()
            if (latest := read()) is None:
                raise Failure(f"{name} has been deleted")
            seen, running = current(latest, type_), await hub.is_running(client)
            if running and seen and seen.status == status:
                return
            await wake(changed)


async def wake(changed: asyncio.Event) -> None:
    """Also returns now and then, because a Lease expires without any event."""
    await wait_at_most(2, changed)
