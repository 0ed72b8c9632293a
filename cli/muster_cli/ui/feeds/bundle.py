"""One bundle on every member, with the objects of a chosen member or of failing ones."""

from collections.abc import Mapping
from dataclasses import dataclass

from muster_cli.bundles.showing import state_of
from muster_cli.client import Delivery, Fleet, Usage
from muster_cli.output.text import printable
from muster_cli.ui.events import Page
from muster_cli.ui.feeds.polling import Changes, answers, changes
from muster_hub.bundles.rollout.orders import State

# Each costs the hub a call in every poll.
_MOST_FAILING = 5


@dataclass(frozen=True, kw_only=True)
class Standing:
    member: str
    stage: str
    revision: int | None
    state: str
    message: str
    stale: bool


@dataclass(frozen=True, kw_only=True)
class Outcome:
    member: str
    object: str
    state: str
    message: str
    stale: bool


@dataclass(frozen=True)
class News:
    members: Changes[Standing]
    objects: Changes[Outcome]


@dataclass(frozen=True)
class _Rollout:
    members: dict[str, Standing]
    objects: dict[str, Outcome]


async def feed(fleet: Fleet, query: Mapping[str, str], page: Page) -> None:
    if not (name := query.get("name")):
        raise Usage("this link names no bundle")
    shown = _Rollout({}, {})
    async for now in answers(lambda: _rollout(fleet, name, query.get("member", ""))):
        await page.show(
            News(changes(shown.members, now.members), changes(shown.objects, now.objects))
        )
        shown = now


async def _rollout(fleet: Fleet, name: str, chosen: str) -> _Rollout:
    deliveries = await fleet.deliveries(name)
    numbers = {each.id: each.number for each in await fleet.revisions(name, content=False)}
    failing = [each.member for each in deliveries if each.state == State.FAILED]
    outcomes = [
        outcome
        for member in ([chosen] if chosen else failing[:_MOST_FAILING])
        for delivery in await fleet.deliveries(name, member=member, objects=True)
        for outcome in _outcomes(delivery)
    ]
    return _Rollout(
        {each.member: _standing(each, numbers) for each in deliveries},
        {f"{each.member} {each.object}": each for each in outcomes},
    )


def _standing(delivery: Delivery, numbers: Mapping[str, int]) -> Standing:
    return Standing(
        member=delivery.member,
        stage=printable(delivery.stage),
        revision=numbers.get(delivery.revision),
        state=delivery.state,
        message=printable(delivery.message),
        stale=delivery.stale,
    )


def _outcomes(delivery: Delivery) -> list[Outcome]:
    return [
        Outcome(
            member=delivery.member,
            object=printable(result.object),
            state=state_of(result),
            message=printable(result.message),
            stale=delivery.stale,
        )
        for result in delivery.results
    ]
