"""The names of ServiceImport. The hub merges these itself, so the inventory has none."""

from muster_proto.kinds import SERVICE_EXPORTS, Kind
from muster_proto.objects_pb2 import Other

SERVICE_IMPORTS = Kind(
    Other,
    "ServiceImport",
    "serviceimports",
    ("svcim", "svcimport"),
    group=SERVICE_EXPORTS.group,
    versions=SERVICE_EXPORTS.versions,
)
