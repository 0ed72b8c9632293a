"""Changes a MemberCluster."""

from collections.abc import Mapping

from muster_cli import progress
from muster_cli.fleet import hub, waiting
from muster_hub.api import ConditionType
from muster_kube.client import Client
from muster_kube.kubeconfig import Target

_HUB_SECONDS = 30


async def label(target: Target, name: str, edits: Mapping[str, str | None]) -> None:
    async with Client(target) as client:
        await client.patch(await hub.require_member(client, name), {"metadata": {"labels": edits}})
    progress.done(f"Labelled {name}")


async def set_suspended(target: Target, name: str, suspended: bool) -> None:
    async with Client(target) as client:
        member = await hub.require_member(client, name)
        member = await client.patch(member, {"spec": {"suspended": suspended or None}})
        if await hub.is_running(client):
            granted = ConditionType.ACCESS_GRANTED
            await waiting.until(client, member, granted, str(not suspended), timeout=_HUB_SECONDS)
        else:
            progress.warn(f"This takes effect when the hub is back: {hub.HUB_DOWN}")
    progress.done(f"{'Suspended' if suspended else 'Resumed'} {name}")
