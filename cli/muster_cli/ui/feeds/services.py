"""Every multi-cluster service once, and after that only those that have changed."""

from collections import Counter
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass

from muster_cli.client import Fleet, Imports, ImportStanding, Interrupted
from muster_cli.output.text import printable
from muster_cli.services import wording
from muster_cli.ui.events import Page
from muster_cli.ui.feeds.polling import Changes, changes


@dataclass(frozen=True, kw_only=True)
class Exporter:
    member: str
    ready: int
    endpoints: int
    withdrawn: bool
    gap: str


@dataclass(frozen=True, kw_only=True)
class Summary:
    namespace: str
    name: str
    type: str
    ports: list[str]
    exporters: list[Exporter]
    states: Counter[str]
    """Of its importers."""
    conflict: str
    warning: str


@dataclass(frozen=True)
class News:
    services: Changes[Summary]
    gaps: dict[str, str]


async def feed(fleet: Fleet, _: Mapping[str, str], page: Page) -> None:
    shown: Mapping[str, ImportStanding] = {}
    async with aclosing(fleet.watch_service_imports()) as moments:
        async for imports in moments:
            if isinstance(imports, Interrupted):
                await page.interrupted(imports.why)
                continue
            news, shown = changes(shown, imports.services), imports.services
            changed = {key: summary_of(each) for key, each in news.changed.items()}
            await page.show(News(Changes(changed, news.gone), gaps_of(imports)))


def gaps_of(imports: Imports) -> dict[str, str]:
    return {member: printable(why) for member, why in wording.gaps_of(imports).items()}


def summary_of(standing: ImportStanding) -> Summary:
    service = standing.service
    return Summary(
        namespace=printable(service.namespace),
        name=printable(service.name),
        type=wording.type_of(service),
        ports=list(map(printable, wording.ports_of(service))),
        exporters=[
            Exporter(
                member=each.member,
                ready=each.ready,
                endpoints=each.endpoints,
                withdrawn=each.withdrawn,
                gap=printable(each.gap),
            )
            for each in wording.trouble_first(standing.exporters)
        ],
        states=Counter(each.state for each in standing.importers),
        conflict=service.conflict_reason,
        warning=printable(service.warning),
    )
