"""One multi-cluster service in full."""

from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass

from muster_cli.client import Fleet, ImportStanding, Interrupted, Usage, Where
from muster_cli.output.text import printable
from muster_cli.services import wording
from muster_cli.ui.events import Page
from muster_cli.ui.feeds.services import Summary, gaps_of, summary_of


@dataclass(frozen=True)
class Importer:
    member: str
    state: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Details:
    summary: Summary
    created: int
    conflict_message: str
    importers: list[Importer]
    facts: dict[str, str]


@dataclass(frozen=True)
class News:
    details: Details | None
    gaps: dict[str, str]


async def feed(fleet: Fleet, query: Mapping[str, str], page: Page) -> None:
    where = Where(namespace=query.get("namespace", ""), name=query.get("name", ""))
    if not (where.namespace and where.name):
        raise Usage("this link names no service")
    async with aclosing(fleet.watch_service_imports(where)) as moments:
        async for imports in moments:
            if isinstance(imports, Interrupted):
                await page.interrupted(imports.why)
            else:
                details = next(map(_details, imports.services.values()), None)
                await page.show(News(details, gaps_of(imports)))


def _details(standing: ImportStanding) -> Details:
    service = standing.service
    return Details(
        summary=summary_of(standing),
        created=standing.created,
        conflict_message=printable(service.conflict_message),
        importers=[Importer(e.member, e.state, printable(e.message)) for e in standing.importers],
        facts={name: printable(value) for name, value in wording.facts_of(service).items()},
    )
