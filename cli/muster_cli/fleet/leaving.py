"""Removes a member. The hub does the work, and none of it waits for the member."""

import asyncio
import contextlib
from typing import TYPE_CHECKING

from muster_cli import progress
from muster_cli.deadlines import deadline
from muster_cli.errors import Failure
from muster_cli.fleet import hub
from muster_cli.fleet.inviting import holder_of
from muster_cli.install import member as agent
from muster_hub import names
from muster_hub.api import MemberCluster, MemberSpec
from muster_kube.client import Client
from muster_kube.errors import KubeError
from muster_kube.kubeconfig import Target
from muster_kube.models import cluster_id
from muster_kube.resource import Metadata

if TYPE_CHECKING:
    from muster_cli.bundles.purging import Purge

_HUB_SECONDS = 30
_MEMBER_SECONDS = 10


async def leave(
    target: Target, name: str, *, member: Target | None, revoke: bool, purge: "Purge | None"
) -> None:
    async with contextlib.AsyncExitStack() as stack:
        hub_client = await stack.enter_async_context(Client(target))
        await hub.require_installed(hub_client)
        found = await hub_client.get(MemberCluster, name)
        client = await stack.enter_async_context(Client(member)) if member else None
        reachable = client is not None and await _is_member(client, hub_client, name, found)

        if purge and found:
            await purge.run(hub_client, found)
        # Without its key, a retained enrolment would only stand in the cluster's way.
        await _remove(hub_client, name, found, revoke=revoke or client is not None)
        if client and not reachable:
            context = client.context.name
            raise Failure(
                f"{context} does not answer, so its agent is still installed. If the cluster still "
                f"exists, remove it with: muster member uninstall --context {context}"
            )
        if client:
            await agent.remove(client)


async def _is_member(
    client: Client, hub_client: Client, name: str, found: MemberCluster | None
) -> bool:
    """Refuses the context of any other cluster. Returns False if it does not answer."""
    try:
        async with asyncio.timeout(_MEMBER_SECONDS):
            await agent.AGENT.installed(client)
            cluster, held = await cluster_id(client), await agent.membership(client)
    except TimeoutError:
        return False
    except KubeError as error:
        if error.transient:  # A load balancer that has outlived its cluster answers 503.
            return False
        raise
    info = await hub.read_info(hub_client)
    other_cluster = found is not None and holder_of(found) not in ("", cluster)
    if other_cluster or (
        held and not (held.member == name and info and held.is_with(info.authorities))
    ):
        raise Failure(f"{client.context.name} is not this hub's {name}. Check --member-context")
    return True


async def _remove(client: Client, name: str, found: MemberCluster | None, *, revoke: bool) -> None:
    if found is None and not revoke:
        progress.done(f"{name} is not a member")
        return
    if found is None:  # The hub ends an enrolment only when a MemberCluster is deleted.
        metadata = Metadata(name=name, finalizers=(names.FINALIZER,))
        found = await client.create(
            MemberCluster(metadata=metadata, spec=MemberSpec(suspended=True))
        )
    elif revoke and found.spec.deletion_policy == "Retain":
        found = await client.patch(found, {"spec": {"deletionPolicy": "Revoke"}})

    await client.delete(MemberCluster.resource, name)
    if not await hub.is_running(client):
        raise Failure(f"{name} will leave when the hub is back: {hub.HUB_DOWN}")
    why = f"{name} still exists. See what holds it with: kubectl describe membercluster {name}"
    async with deadline(_HUB_SECONDS, why):
        while (
            now := await client.get(MemberCluster, name)
        ) and now.metadata.uid == found.metadata.uid:
            await asyncio.sleep(0.02)
    progress.done(f"{name} has left the fleet")
    if found.spec.deletion_policy == "Retain":
        progress.note(f"Its enrolment is retained. End that with: muster leave {name} --revoke")
