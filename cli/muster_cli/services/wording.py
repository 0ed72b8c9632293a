"""A service in words and table cells. No I/O."""

from collections.abc import Iterable

from muster_cli.client import Imports, ImportStanding
from muster_cli.output.text import age, pairs, sampled
from muster_proto.services_pb2 import Port, Service

NONE = "<none>"
HEADERS = ("TYPE", "PORT(S)", "ENDPOINTS", "IMPORTERS", "CONFLICT", "AGE")
WIDE_HEADERS = ("IP FAMILIES", "AFFINITY", "LABELS")

_NAMED_EXPORTERS = 4
_READY, _FAILED, _WAITING = "Ready", "Failed", "Waiting"


def type_of(service: Service) -> str:
    return "Headless" if service.headless else "ClusterSetIP"


def ports_of(service: Service) -> list[str]:
    return [f"{port.port}/{port.protocol}" for port in service.ports]


def cells(standing: ImportStanding, now: float, *, wide: bool = False) -> list[str]:
    service, importers = standing.service, standing.importers
    narrow = [
        type_of(service),
        ",".join(ports_of(service)) or NONE,
        _endpoints(standing, everyone=wide) or NONE,
        f"{sum(each.state == _READY for each in importers)}/{len(importers)}",
        service.conflict_reason or NONE,
        age_of(standing, now),
    ]
    if not wide:
        return narrow
    more = ",".join(service.ip_families), _affinity(service), ",".join(pairs(service.labels))
    return [*narrow, *(cell or NONE for cell in more)]


def age_of(standing: ImportStanding, now: float) -> str:
    # The time is by a member's clock, which may be ahead.
    return age(max(0, now - standing.created)) if standing.created else "<unknown>"


def facts_of(service: Service) -> dict[str, str]:
    return {
        "Type": type_of(service),
        "DNS name": f"{service.name}.{service.namespace}.svc.clusterset.local",
        "Ports": ", ".join(map(_port_in_full, service.ports)),
        "IP families": ", ".join(service.ip_families),
        "Affinity": _affinity(service),
        "Traffic policy": service.internal_traffic_policy,
        "Distribution": service.traffic_distribution,
        "Labels": ", ".join(pairs(service.labels)),
        "Annotations": ", ".join(pairs(service.annotations)),
    }


def trouble_first(exporters: Iterable[ImportStanding.Exporter]) -> list[ImportStanding.Exporter]:
    """So that a capped list hides only the least interesting."""
    return sorted(
        exporters,
        key=lambda e: (not e.withdrawn, not e.gap, e.ready > 0, e.ready == e.endpoints, e.member),
    )


def failures_of(standing: ImportStanding) -> list[ImportStanding.Importer]:
    return [each for each in standing.importers if each.state == _FAILED]


def gaps_of(imports: Imports) -> dict[str, str]:
    """The members in doubt. Each reason completes "<member> ..."."""
    exporters = (each for standing in imports.services.values() for each in standing.exporters)
    gaps = dict.fromkeys(imports.unheard, "has not reported its exports yet")
    return dict(sorted((gaps | {each.member: each.gap for each in exporters if each.gap}).items()))


def warnings_of(imports: Imports) -> list[str]:
    """One cause often troubles every service, so each is said once."""
    gaps = gaps_of(imports)
    troubled: dict[str, list[str]] = {}
    for name, standing in imports.services.items():
        failures = (f"{e.member} failed to import it: {e.message}" for e in failures_of(standing))
        absences = (
            f"the import on {e.member} may be old or missing: {e.message}"
            for e in standing.importers
            if e.state == _WAITING and e.member not in gaps
        )
        for text in filter(None, (standing.service.warning, *failures, *absences)):
            troubled.setdefault(text, []).append(name)
    return [f"{sampled(names, len(names))}: {text}" for text, names in troubled.items()]


def _endpoints(standing: ImportStanding, *, everyone: bool) -> str:
    total = len(standing.exporters)
    size = total if everyone else _NAMED_EXPORTERS
    named = sorted(trouble_first(standing.exporters)[:size], key=lambda each: each.member)
    return sampled(list(map(_share, named)), total, size)


def _share(exporter: ImportStanding.Exporter) -> str:
    mark = "(withdrawn)" if exporter.withdrawn else "(stale)" if exporter.gap else ""
    return f"{exporter.member}={exporter.ready}/{exporter.endpoints}{mark}"


def _port_in_full(port: Port) -> str:
    app_protocol = port.app_protocol and f"({port.app_protocol})"
    return f"{port.name} {port.port}/{port.protocol} {app_protocol}".strip()


def _affinity(service: Service) -> str:
    seconds = f"({service.affinity_seconds}s)" if service.affinity_seconds else ""
    return service.session_affinity + seconds
