"""The hub's side of a join: the MemberCluster, and an invitation for it."""

from muster_cli import progress
from muster_cli.errors import Failure
from muster_cli.fleet import hub, signing
from muster_hub import names
from muster_hub.api import MemberCluster
from muster_hub.info import Info
from muster_kube.client import Client
from muster_kube.kubeconfig import Target
from muster_kube.resource import Metadata
from muster_kube.retry import patiently
from muster_proto.invitation import Invitation


def holder_of(member: MemberCluster) -> str:
    """The ID of the cluster that has the name, or is in the middle of taking it."""
    return member.status.cluster_id or member.metadata.annotations.get(names.CLAIM_ANNOTATION, "")


async def register(
    client: Client, name: str, labels: dict[str, str], *, cluster_id: str = "", replace: bool
) -> MemberCluster:
    """Makes or labels the MemberCluster. With `cluster_id`, claims the name for that cluster."""
    annotations = {names.CLAIM_ANNOTATION: cluster_id} if cluster_id else {}

    async def attempt() -> MemberCluster:
        member = await client.get(MemberCluster, name)
        if member is None:
            metadata = Metadata(name=name, labels=labels, annotations=annotations)
            return await client.create(MemberCluster(metadata=metadata))
        if member.metadata.deletion_timestamp:
            raise Failure(f"{name} is leaving the fleet. Try again when it has left")
        if cluster_id and holder_of(member) not in ("", cluster_id) and not replace:
            raise Failure(names.taken(name, holder_of(member)))
        changes = {"metadata": {"labels": labels, "annotations": annotations}}
        return await client.patch(member, changes, if_unchanged=True)

    return await patiently(attempt, seconds=10)


async def invite(client: Client, info: Info, name: str, *, ttl: int, replace: bool) -> Invitation:
    signer = names.INVITATION_SIGNER
    return Invitation.of(
        await signing.obtain(client, info, signer=signer, name=name, seconds=ttl, replace=replace)
    )


async def print_invitation(
    target: Target, name: str, *, labels: dict[str, str], ttl: int, replace: bool
) -> None:
    async with Client(target) as client:
        info = await hub.require_info(client)
        member = await register(client, name, labels, replace=replace)
        invitation = await invite(client, info, name, ttl=ttl, replace=replace)
    print(invitation.encode(), flush=True)
    if member.status.cluster_id and not replace:
        progress.warn(f"{name} is enrolled. Without --replace, only that cluster can use this")
    progress.note(
        f"Keep it secret. Until {invitation.expires:%F %R} UTC, one cluster can join with: "
        "muster join --invitation FILE --member-context NAME --image IMAGE"
    )
