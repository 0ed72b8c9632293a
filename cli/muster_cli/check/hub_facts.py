"""Gathers what the hub cluster says about the hub and its members."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus

from muster_cli.check.facts import Clocks, Fact, Unknown, Withheld, learn, read_clocks
from muster_cli.check.installed import Installed, read_installed
from muster_cli.check.reach import Reach, call_hub
from muster_cli.check.workload import Workload, read_workload
from muster_cli.client.passes import Passes
from muster_cli.fleet import hub
from muster_cli.install.hub import HUB
from muster_hub import names
from muster_hub.api import MemberCluster
from muster_hub.identity.record import SECRET_TYPE, Record
from muster_hub.info import Info
from muster_kube.client import Client
from muster_kube.errors import ConfigError, ignoring
from muster_kube.kubeconfig import Target
from muster_kube.models import Secret


@dataclass(frozen=True, kw_only=True)
class HubFacts:
    clocks: Clocks
    members: Fact[Sequence[MemberCluster] | None]
    """`None` if the cluster does not serve them."""
    installed: Sequence[Installed]
    workload: Fact[Workload]
    is_running: Fact[bool]
    info: Fact[Info | None]
    reach: Fact[Reach]
    enrolments: Fact[Mapping[str, Record | ConfigError]]


async def gather_hub(target: Target, address: str | None) -> HubFacts:
    async with Client(target) as client:
        clocks = await read_clocks(client)
        async with asyncio.TaskGroup() as tasks:
            members = tasks.create_task(learn(_members(client)))
            installed = tasks.create_task(read_installed(client, HUB))
            workload = tasks.create_task(learn(read_workload(client, HUB)))
            is_running = tasks.create_task(learn(hub.is_running(client)))
            info = tasks.create_task(learn(hub.read_info(client)))
            enrolments = tasks.create_task(learn(_enrolments(client)))
            reach = tasks.create_task(_reach(target, address, is_running, info))
    return HubFacts(
        clocks=clocks,
        members=members.result(),
        installed=installed.result(),
        workload=workload.result(),
        is_running=is_running.result(),
        info=info.result(),
        reach=reach.result(),
        enrolments=enrolments.result(),
    )


async def _members(client: Client) -> list[MemberCluster] | None:
    with ignoring(HTTPStatus.NOT_FOUND):
        return await client.list(MemberCluster, cached=True)
    return None


async def _enrolments(client: Client) -> dict[str, Record | ConfigError]:
    records: dict[str, Record | ConfigError] = {}
    # By type, so that the CA's key never leaves the cluster.
    for secret in await client.list(Secret, names.NAMESPACE, fields=f"type={SECRET_TYPE}"):
        member = secret.metadata.labels.get(names.MEMBER_LABEL, "")
        try:
            records[member] = Record.read(member, secret)
        except ConfigError as error:
            records[member] = error
    return records


async def _reach(
    target: Target,
    address: str | None,
    is_running: Awaitable[Fact[bool]],
    published: Awaitable[Fact[Info | None]],
) -> Fact[Reach]:
    if await is_running is False:
        return Withheld("the hub is not running")
    if isinstance(info := await published, Unknown):
        return info
    if info is None or not (address or info.addresses):
        return Withheld("the hub has published no address")
    return await learn(_call(Passes(target), info, address))


async def _call(passes: Passes, info: Info, address: str | None) -> Reach:
    held = passes.cached()
    if held is None or (held.addresses, held.authorities) != (info.addresses, info.authorities):
        held = await passes.fresh(need_address=False)
    assert held
    return await call_hub(held, address)
