"""What both ends must agree on about multi-cluster services."""

from collections.abc import Collection

from xxhash import xxh3_64_intdigest

from muster_proto import objects_pb2 as objects
from muster_proto.services_pb2 import Port

SERVICE_NAME_LABEL = "kubernetes.io/service-name"
IMPORTED_NAME_LABEL = "multicluster.kubernetes.io/service-name"
SOURCE_LABEL = "multicluster.kubernetes.io/source-cluster"
IMPORT_LABEL = "muster.dev/import"
HIDDEN = "HiddenByAgentConfig"


def is_service(parcel: str) -> bool:
    """A service's parcel is named by its key, and no bundle's name has a slash."""
    return "/" in parcel


def slice_digest(encoded: bytes) -> int:
    return xxh3_64_intdigest(encoded)


def why_not_exportable(service: objects.Service) -> str:
    if service.spec.type == "ExternalName":
        return "An ExternalName Service cannot be exported. Create one in each cluster instead."
    if IMPORT_LABEL in service.metadata.labels:
        return "This Service is derived from an import, and cannot be exported again."
    return ""


def port_names(own: Collection[Port], merged: Collection[Port]) -> dict[tuple[str, str], str]:
    """The merged port that each of an exporter's serves, by its name and protocol.

    An exporter serves only the numbers that its own Service has, whatever it calls them.
    """
    numbered = {(port.port, port.protocol): port.name for port in merged}
    served = ((port, numbered.get((port.port, port.protocol))) for port in own)
    return {(port.name, port.protocol): name for port, name in served if name is not None}
