"""Looks at the hub's side and a member's side at once, and prints the results."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from muster_cli.check import report
from muster_cli.check.agent_checks import AGENT_CHECKS
from muster_cli.check.agent_facts import gather_agent
from muster_cli.check.facts import Fact, Unknown, Unreadable, Withheld
from muster_cli.check.fleet_checks import FLEET_CHECKS
from muster_cli.check.hub_checks import HUB_CHECKS
from muster_cli.check.hub_facts import gather_hub
from muster_cli.check.runner import Result, Status, examine
from muster_cli.errors import Failure
from muster_kube.errors import KubeError
from muster_kube.kubeconfig import Target

F = TypeVar("F")


async def check(hub: Target, member: Target | None, *, address: str | None, json: bool) -> None:
    # A member's admin may have no hub, and then the current context is some other cluster.
    sides = [_hub_side(hub, address, optional=member is not None and hub.context is None)]
    if member:
        sides.append(_member_side(member, address))
    results = [result for side in await asyncio.gather(*sides) for result in side]
    print(report.as_json(results) if json else report.as_text(results), flush=True)
    if failed := [result.id for result in results if result.status is Status.FAILED]:
        raise Failure(f"these checks failed: {', '.join(failed)}")


async def _hub_side(target: Target, address: str | None, *, optional: bool) -> list[Result]:
    facts = await _facts(gather_hub(target, address))
    if optional and (isinstance(facts, Unknown) or not isinstance(facts.members, list)):
        no_hub = Withheld("the current context leads to no hub. Name one with --context")
        return list(examine(HUB_CHECKS[:1], no_hub))
    return list(examine(HUB_CHECKS + FLEET_CHECKS, facts))


async def _member_side(target: Target, address: str | None) -> list[Result]:
    return list(examine(AGENT_CHECKS, await _facts(gather_agent(target, address))))


async def _facts(gathering: Awaitable[F]) -> Fact[F]:
    try:
        return await gathering
    except (KubeError, Failure) as error:
        return Unreadable(str(error))
