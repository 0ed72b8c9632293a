"""The kinds that multi-cluster services are made of."""

from msgspec import field

from muster_kube.conditions import Condition
from muster_kube.resource import Model, Object, Resource
from muster_proto.kinds import ENDPOINT_SLICES, SERVICE_EXPORTS, SERVICES

IMPORT = Resource(SERVICE_EXPORTS.api_version, "ServiceImport", "serviceimports")
SERVICE = Resource(SERVICES.api_version, SERVICES.name, SERVICES.plural)
SLICE = Resource(ENDPOINT_SLICES.api_version, ENDPOINT_SLICES.name, ENDPOINT_SLICES.plural)


class ExportSpec(Model, frozen=True, kw_only=True):
    exported_labels: dict[str, str] = field(default_factory=dict)
    exported_annotations: dict[str, str] = field(default_factory=dict)


class ExportStatus(Model, frozen=True, kw_only=True):
    conditions: tuple[Condition, ...] = ()


class ServiceExport(Object, frozen=True, kw_only=True):
    resource = Resource(SERVICE_EXPORTS.api_version, SERVICE_EXPORTS.name, SERVICE_EXPORTS.plural)
    status: ExportStatus = ExportStatus()
