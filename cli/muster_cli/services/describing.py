"""`muster describe` for one service, and the services in a member's description."""

import sys
import time

from muster_cli import progress
from muster_cli.client import Fleet, Imports, ImportStanding, Where
from muster_cli.deadlines import deadline
from muster_cli.errors import Failure
from muster_cli.output.gaps import GapTeller
from muster_cli.output.sections import print_fields, print_section
from muster_cli.services import wording
from muster_cli.services.getting import find

_PATIENCE_SECONDS = 5


async def describe(fleet: Fleet, name: str, namespace: str) -> None:
    imports = await find(fleet, Where(name=name, namespace=namespace or fleet.default_namespace))
    GapTeller("exports").tell(wording.gaps_of(imports))
    for standing in imports.services.values():
        print_service(standing, time.time())


async def describe_member(fleet: Fleet, member: str) -> None:
    """A failure is only a warning, because the rest of a description needs no way to the hub."""
    sys.stdout.flush()
    try:
        async with deadline(
            _PATIENCE_SECONDS, "the hub does not answer. Check the network, or pass --hub-address"
        ):
            imports = await fleet.service_imports(Where(members=[member]))
    except Failure as failure:
        progress.warn(f"Its services are not shown: {failure}")
        return
    GapTeller("exports").tell(wording.gaps_of(imports))
    print_member(imports, member, time.time())


def print_service(standing: ImportStanding, now: float) -> None:
    service = standing.service
    print_fields(
        {
            "Name": service.name,
            "Namespace": service.namespace,
            "Age": wording.age_of(standing, now),
            **wording.facts_of(service),
            "Conflict": _conflict(standing),
            "Warning": service.warning,
        }
    )
    print_section(
        ("EXPORTER", "READY", "IMPORTED", "MESSAGE"),
        [
            (
                each.member,
                f"{each.ready}/{each.endpoints}",
                "withdrawn" if each.withdrawn else "yes",
                each.gap and f"{each.member} {each.gap}",
            )
            for each in standing.exporters
        ],
    )
    print_section(
        ("IMPORTER", "STATE", "MESSAGE"),
        [(each.member, each.state, each.message) for each in standing.importers],
    )


def print_member(imports: Imports, member: str, now: float) -> None:
    if not imports.services:
        print()
        print_fields({"Services": "<unknown>" if imports.unheard else ""})
    rows, problems = [], []
    for name, standing in imports.services.items():
        exports = any(each.member == member for each in standing.exporters)
        state = next((each.state for each in standing.importers if each.member == member), "no")
        rows.append((name, "yes" if exports else "no", state, *wording.cells(standing, now)))
        found = [
            ("Conflict", _conflict(standing)),
            ("Warning", standing.service.warning),
            *(("Failed", e.message) for e in wording.failures_of(standing) if e.member == member),
        ]
        problems += [(name, problem, message) for problem, message in found if message]
    print_section(("SERVICE", "EXPORTS", "IMPORTS", *wording.HEADERS), rows)
    print_section(("SERVICE", "PROBLEM", "MESSAGE"), problems)


def _conflict(standing: ImportStanding) -> str:
    service = standing.service
    return service.conflict_reason and f"{service.conflict_reason}: {service.conflict_message}"
