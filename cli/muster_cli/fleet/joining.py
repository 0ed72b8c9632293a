"""Joins a cluster. Everything is checked first, and every step can be repeated."""

import contextlib
import sys
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from io import StringIO
from pathlib import Path

from muster_cli import progress
from muster_cli.errors import Failure, Usage, explained
from muster_cli.fleet import hub, inviting
from muster_cli.fleet.arrival import await_arrival
from muster_cli.install import member as agent
from muster_cli.install.grants import AgentOptions
from muster_cli.output.writers import write_manifests
from muster_hub.api import MemberCluster
from muster_hub.info import Info
from muster_kube.client import Client
from muster_kube.errors import KubeError, first_of
from muster_kube.kubeconfig import Target
from muster_kube.models import Secret, cluster_id
from muster_kube.resource import Metadata
from muster_member import names
from muster_member.identity.record import Membership
from muster_member.standing import Reason, Standing
from muster_proto.invitation import MAX_BYTES, SECRET_KEY, InvalidInvitation, Invitation

# Long enough for a slow image pull, or for someone to start an external agent.
_INVITATION_SECONDS = 24 * 3600


@dataclass(frozen=True, kw_only=True)
class Plan:
    member: Target
    changes: Mapping[str, object]
    write_kubeconfig: Path | None
    timeout: float | None
    """`None`: do not wait."""


async def join(
    plan: Plan, target: Target, name: str, *, labels: dict[str, str], replace: bool
) -> None:
    async with Client(target) as hub_client, Client(plan.member) as client:
        with _step("check the hub"):
            if plan.timeout is not None:
                await hub.await_first_start(hub_client, timeout=plan.timeout)
            info = await hub.require_info(hub_client)
            members = await hub_client.list(MemberCluster)
        with _step(f"check {client.context.name}"):
            options = await agent.prepare(client, plan.changes, plan.write_kubeconfig)
            cluster, standing = await cluster_id(client), await Standing.read(client)
            held = _in_force(await agent.membership(client), standing)
        names_here = [m.metadata.name for m in members if inviting.holder_of(m) == cluster]
        if others := [other for other in names_here if other != name]:
            raise Failure(_has_name(client, others[0]))
        # The list leaves out another hub's members, and enrolments that this one has retained.
        if held and not held.is_with(info.authorities):
            raise Failure(_has_hub(client, held))
        if held and held.member != name and standing and standing.reason == Reason.DENIED:
            raise Failure(_has_name(client, held.member))
        progress.done(f"Checked the hub and {client.context.name}")

        with _step(f"register {name} on the hub"):
            member = await inviting.register(
                hub_client, name, labels, cluster_id=cluster, replace=replace
            )
            invitation = None
            if replace or not _can_connect(held, name, info) or member.status.cluster_id != cluster:
                invitation = await inviting.invite(
                    hub_client, info, name, ttl=_INVITATION_SECONDS, replace=replace
                )
        progress.done(f"Registered {name} on the hub")
        await _install(client, plan, options, invitation)
        if plan.timeout is not None:
            await await_arrival(
                client,
                name,
                hub_client=hub_client,
                invitation=invitation.id if invitation else None,
                timeout=plan.timeout,
            )


async def accept(plan: Plan, invitation: Invitation) -> None:
    """For an admin who has no access to the hub."""
    async with Client(plan.member) as client:
        with _step(f"check {client.context.name}"):
            options = await agent.prepare(client, plan.changes, plan.write_kubeconfig)
            saved = await agent.membership(client)
            held = _in_force(saved, await Standing.read(client))
        if held and not held.is_with(invitation.credentials.authorities):
            raise Failure(_has_hub(client, held))
        if held and held.member != invitation.member:
            raise Failure(_has_name(client, held.member))
        used = saved is not None and saved.invitation == invitation.id
        if used and (held is None or held.expires < datetime.now(UTC)):
            raise Failure(
                "this invitation has been used, and that enrolment is over. "
                f"Get a new one with: muster invite {invitation.member}"
            )
        if not used and invitation.expires < datetime.now(UTC):
            raise Failure(invitation.expiry_notice)
        progress.done(f"Checked the invitation for {invitation.member}, and {client.context.name}")
        await _install(client, plan, options, invitation)
        if plan.timeout is not None:
            await await_arrival(
                client, invitation.member, invitation=invitation.id, timeout=plan.timeout
            )


def read_invitation(source: str, name: str | None) -> Invitation:
    if source.lstrip().startswith("muster1."):
        raise Usage("--invitation takes a file, or - for standard input, never the text itself")
    try:
        with sys.stdin.buffer if source == "-" else Path(source).open("rb") as file:
            invitation = Invitation.decode(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise Failure(f"cannot read the invitation {source}: {error.strerror}") from error
    except InvalidInvitation as error:
        raise Failure(str(error)) from error
    if name not in (None, invitation.member):
        raise Usage(f"the invitation is for {invitation.member}, not {name}. Leave the name out")
    return invitation


def print_manifests(plan: Plan, name: str | None, labels: dict[str, str]) -> None:
    """The member cluster's objects. What belongs on the hub goes in a comment."""
    manifests = agent.AGENT.render(agent.AGENT.changed(None, plan.changes))
    advice = StringIO()
    if name:
        spec = {"spec": {"invitation": {"secretName": f"invitation-{name}"}}}
        member = MemberCluster(metadata=Metadata(name=name, labels=labels)).manifest() | spec
        advice.write("Apply this on the hub, which then writes an invitation to that Secret:\n")
        write_manifests(advice, [member])
    advice.write(
        f"The agent waits for an invitation in the Secret {names.NAMESPACE}/"
        f"{names.INVITATION_SECRET}, under the key {SECRET_KEY!r}.\n"
    )
    sys.stdout.write(textwrap.indent(advice.getvalue(), "# "))
    write_manifests(sys.stdout, manifests)


def _in_force(saved: Membership | None, standing: Standing | None) -> Membership | None:
    """The cluster's membership, unless its hub has told the agent that it is over."""
    return None if standing and standing.reason == Reason.NOT_ENROLLED else saved


def _can_connect(held: Membership | None, name: str, info: Info) -> bool:
    """An agent that was away while the hub moved learns where it is only from an invitation."""
    if held is None or held.expires < datetime.now(UTC):
        return False
    return (held.member, held.addresses) == (name, info.addresses)


async def _install(
    client: Client, plan: Plan, options: AgentOptions, invitation: Invitation | None
) -> None:
    with _step(f"install the agent on {client.context.name}"):
        await agent.install(client, options, plan.write_kubeconfig)
        if invitation:
            metadata = Metadata(name=names.INVITATION_SECRET, namespace=names.NAMESPACE)
            data = {SECRET_KEY: invitation.encode().encode()}
            await client.apply(Secret(metadata=metadata, data=data).manifest())
    if not options.image:
        file = plan.write_kubeconfig or "FILE (which --write-kubeconfig makes)"
        progress.note(f"Run the agent with: muster member run --kubeconfig {file}")


@contextlib.contextmanager
def _step(what: str) -> Iterator[None]:
    try:
        yield
    except* KubeError as errors:
        raise Failure(f"cannot {what}: {explained(first_of(errors))}") from None


def _has_name(client: Client, name: str) -> str:
    return (
        f"{client.context.name} has already joined as {name}. To rename it, first run: "
        f"muster leave {name} --member-context {client.context.name}"
    )


def _has_hub(client: Client, held: Membership) -> str:
    return (
        f"{client.context.name} is already the member {held.member} of another hub, at "
        f"{held.addresses[0]}. Leave that one, or run: "
        f"muster member uninstall --context {client.context.name}"
    )
