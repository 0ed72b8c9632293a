"""Every member once, and after that only those that look different."""

from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass

from muster_cli.client import Fleet, Interrupted, Member, Room, total
from muster_cli.ui.events import Page
from muster_cli.ui.feeds.summaries import Bar, Summary, bars_of, summary_of


@dataclass(frozen=True)
class News:
    changed: list[Summary]
    gone: list[str]
    bars: list[Bar]


@dataclass(frozen=True)
class _Shown:
    member: Member
    summary: Summary
    rooms: dict[str, Room]


async def feed(fleet: Fleet, _: Mapping[str, str], page: Page) -> None:
    shown: dict[str, _Shown] = {}
    async with aclosing(fleet.watch_members()) as rolls:
        async for members in rolls:
            if isinstance(members, Interrupted):
                await page.interrupted(members.why)
            else:
                await page.show(_catch_up(shown, members))


def _catch_up(shown: dict[str, _Shown], members: Mapping[str, Member]) -> News:
    gone, changed = sorted(shown.keys() - members.keys()), []
    for name in gone:
        del shown[name]
    for name, member in members.items():
        before = shown.get(name)
        if before is None or before.member is not member:
            shown[name] = now = _Shown(member, summary_of(member), member.rooms or {})
            if before is None or before.summary != now.summary:
                changed.append(now.summary)
    return News(changed, gone, bars_of(total(each.rooms for each in shown.values())))
