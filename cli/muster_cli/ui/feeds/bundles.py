"""How far each bundle has come."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from muster_cli.client import Fleet
from muster_cli.output.text import printable
from muster_cli.ui.events import Page
from muster_cli.ui.feeds.polling import answers, changes


@dataclass
class Progress:
    states: Counter[str] = field(default_factory=Counter)
    stale: int = 0


async def feed(fleet: Fleet, _: Mapping[str, str], page: Page) -> None:
    shown: Mapping[str, Progress] = {}
    async for bundles in answers(lambda: _progress(fleet)):
        await page.show(changes(shown, bundles))
        shown = bundles


async def _progress(fleet: Fleet) -> Mapping[str, Progress]:
    bundles = defaultdict[str, Progress](Progress)
    for delivery in await fleet.deliveries():
        progress = bundles[printable(delivery.bundle)]
        progress.states[delivery.state] += 1
        progress.stale += delivery.stale
    return bundles
