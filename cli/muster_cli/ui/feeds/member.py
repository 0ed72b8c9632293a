"""One member in full."""

from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass

from muster_cli.client import Fleet, Interrupted, Member, Usage, Where
from muster_cli.output.text import printable
from muster_cli.ui.events import Page
from muster_cli.ui.feeds.summaries import Step, Summary, step_of, summary_of
from muster_hub.api import JOIN_PATH, ConditionType


@dataclass(frozen=True)
class Watched:
    name: str
    state: str
    message: str
    objects: int | None


@dataclass(frozen=True, kw_only=True)
class Details:
    summary: Summary
    path: list[Step]
    health: list[Step]
    kinds: list[Watched]
    facts: dict[str, str]


async def feed(fleet: Fleet, query: Mapping[str, str], page: Page) -> None:
    if not (name := query.get("name")):
        raise Usage("this link names no member")
    async with aclosing(fleet.watch_members(Where(members=[name]))) as rolls:
        async for members in rolls:
            if isinstance(members, Interrupted):
                await page.interrupted(members.why)
            else:
                await page.show(_details(members[name]) if members else None)


def _details(member: Member) -> Details:
    status = member.cluster.status
    facts = {
        "Kubernetes": status.kubernetes_version,
        "Agent": status.agent_version,
        "Agent config": member.cluster.spec.config_map_name or "the default",
        "Cluster ID": status.cluster_id,
        "Pod CIDRs": ", ".join(status.figures.pod_cidrs),
        "Service CIDRs": ", ".join(status.figures.service_cidrs),
    }
    counts = status.figures.objects
    return Details(
        summary=summary_of(member),
        path=[step_of(member, type_) for type_ in JOIN_PATH],
        health=[step_of(member, type_) for type_ in ConditionType if type_ not in JOIN_PATH],
        kinds=[
            Watched(printable(k.name), k.state, printable(k.message), counts.get(k.name))
            for k in status.kinds
        ],
        facts={name: printable(value) for name, value in facts.items()},
    )
