"""A service in the JSON shape of a ServiceImport. It has no IPs: each member picks its own."""

from muster_cli.client import ImportStanding
from muster_cli.output.documents import Document, rfc3339
from muster_cli.services.kind import SERVICE_IMPORTS
from muster_cli.services.wording import type_of
from muster_proto.services_pb2 import Service


def document(standing: ImportStanding) -> Document:
    service = standing.service
    metadata = _present(
        annotations=dict(sorted(service.annotations.items())),
        creationTimestamp=standing.created and rfc3339(standing.created),
        labels=dict(sorted(service.labels.items())),
        name=service.name,
        namespace=service.namespace,
    )
    return {
        "apiVersion": SERVICE_IMPORTS.api_version,
        "kind": SERVICE_IMPORTS.name,
        "metadata": metadata,
        "spec": _spec(service),
        "status": _status(standing),
    }


def _spec(service: Service) -> Document:
    seconds = service.affinity_seconds
    ports = [
        _present(appProtocol=p.app_protocol, name=p.name, port=p.port, protocol=p.protocol)
        for p in service.ports
    ]
    optional = _present(
        internalTrafficPolicy=service.internal_traffic_policy,
        ipFamilies=list(service.ip_families),
        sessionAffinity=service.session_affinity,
        sessionAffinityConfig=seconds and {"clientIP": {"timeoutSeconds": seconds}},
        trafficDistribution=service.traffic_distribution,
    )
    return dict(sorted({**optional, "ports": ports, "type": type_of(service)}.items()))


def _status(standing: ImportStanding) -> Document:
    service = standing.service
    conflict = _present(
        message=service.conflict_message,
        reason=service.conflict_reason or "NoConflicts",
        status=str(bool(service.conflict_reason)),
        type="Conflict",
    )
    clusters = [
        {"cluster": e.member, "endpoints": e.endpoints, "ready": e.ready, "withdrawn": e.withdrawn}
        | _present(gap=e.gap)
        for e in standing.exporters
    ]
    importers = [
        _present(cluster=e.member, message=e.message, state=e.state) for e in standing.importers
    ]
    always = {"clusters": clusters, "conditions": [conflict], "importers": importers}
    return always | _present(warning=service.warning)


def _present(**fields: object) -> Document:
    return {key: value for key, value in fields.items() if value}
