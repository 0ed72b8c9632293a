"""Gathers what a member cluster says about its agent. It needs no access to a hub cluster."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from muster_cli.check.facts import Clocks, Fact, Unreadable, Withheld, learn, read_clocks
from muster_cli.check.installed import Installed, read_installed
from muster_cli.check.reach import Reach, call_hub
from muster_cli.check.workload import Workload, read_workload
from muster_cli.install import member
from muster_kube.client import Client
from muster_kube.kubeconfig import Target
from muster_kube.models import Secret
from muster_member import names
from muster_member.identity.enrolment import read_invitation
from muster_member.identity.record import Membership
from muster_member.standing import Setback, Standing
from muster_proto.invitation import Invitation

_INVITATION_FLAG = "--invitation-secret="


@dataclass(frozen=True, kw_only=True)
class AgentFacts:
    clocks: Clocks
    installed: Sequence[Installed]
    workload: Fact[Workload]
    invitation: Fact[Invitation | None]
    membership: Fact[Membership | None]
    standing: Fact[Standing | None]
    reach: Fact[Reach]


async def gather_agent(target: Target, address: str | None) -> AgentFacts:
    async with Client(target) as client:
        clocks = await read_clocks(client)
        async with asyncio.TaskGroup() as tasks:
            installed = tasks.create_task(read_installed(client, member.AGENT))
            membership = tasks.create_task(learn(_membership(client)))
            standing = tasks.create_task(learn(Standing.read(client)))
            workload = await learn(read_workload(client, member.AGENT))
            invitation = await learn(_invitation(client, workload))
            reach = await learn(_reach((await membership, invitation), address, clocks.here))
    return AgentFacts(
        clocks=clocks,
        installed=installed.result(),
        workload=workload,
        invitation=invitation,
        membership=membership.result(),
        standing=standing.result(),
        reach=reach,
    )


async def _membership(client: Client) -> Membership | None:
    held = await member.membership(client)
    try:
        return held if held and held.expires else None
    except ValueError as error:
        where = f"the Secret {names.NAMESPACE}/{names.IDENTITY_SECRET}"
        raise Unreadable(f"the certificate in {where} is damaged") from error


async def _invitation(client: Client, workload: Fact[Workload]) -> Invitation | None:
    args = workload.args if isinstance(workload, Workload) else ()
    named = (arg.removeprefix(_INVITATION_FLAG) for arg in args if arg.startswith(_INVITATION_FLAG))
    secret = await client.get(Secret, next(named, names.INVITATION_SECRET), names.NAMESPACE)
    try:
        return read_invitation(secret) if secret else None
    except Setback as damage:
        raise Unreadable(str(damage)) from damage


async def _reach(
    held: Sequence[Fact[Membership | Invitation | None]], address: str | None, now: datetime
) -> Reach:
    for each in held:
        if isinstance(each, Membership | Invitation) and each.expires > now:
            return await call_hub(each.credentials, address)
    raise Withheld("there is no valid certificate or invitation to call it with")
