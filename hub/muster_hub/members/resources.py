"""A member's resources for its status, from what its agent has reported. No I/O."""

from collections.abc import Mapping

from muster_hub.api import Resources
from muster_kube.syntax.quantities import quantity_of
from muster_proto.limits import MAX_RESOURCES
from muster_proto.link_pb2 import Usage

_NAME_LENGTH = 317  # A DNS subdomain, a slash and a name.


def resources_of(usage: Usage) -> Resources | None:
    if not usage.known:
        return None
    names = sorted(name for name in usage.allocatable if len(name) <= _NAME_LENGTH)[:MAX_RESOURCES]

    def quantities(amounts: Mapping[str, int]) -> dict[str, str]:
        return {name: quantity_of(name, amounts.get(name, 0)) for name in names}

    return Resources(
        capacity=quantities(usage.capacity),
        allocatable=quantities(usage.allocatable),
        requested=quantities(usage.requested),
        partial=usage.partial,
    )
