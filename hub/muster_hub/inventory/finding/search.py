"""What a query asks for. `admits` is the one definition of a match; indexes only narrow it down."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from muster_hub.inventory.terms import images_of
from muster_kube.syntax.images import Image
from muster_kube.syntax.selectors import FieldRequirement, Requirement, matches
from muster_proto import objects_pb2 as objects
from muster_proto.health import is_unhealthy
from muster_proto.kinds import ENDPOINT_SLICES, SERVICES, Kind, Reported, text_of


@dataclass(frozen=True, kw_only=True)
class Search:
    kind: Kind[Reported]
    labels: tuple[Requirement, ...] = ()
    fields: tuple[FieldRequirement, ...] = ()
    image: Image | None = None
    unhealthy: bool = False
    members: frozenset[str] | None = None
    """`None` means all."""

    @cached_property
    def wants_unserved(self) -> bool:
        """Whether it asks for Services without a ready endpoint, which `admits` cannot tell."""
        return self.unhealthy and self.kind is SERVICES

    @property
    def depends_on(self) -> tuple[str, ...]:
        return (self.kind.id, ENDPOINT_SLICES.id) if self.wants_unserved else (self.kind.id,)

    def required(self, field: str) -> str | None:
        """The value that a field must have, if there is one."""
        return next(
            (each.value for each in self.fields if each.field == field and each.equal), None
        )

    def covers(self, member: str) -> bool:
        return self.members is None or member in self.members

    def admits(self, data: bytes) -> bool:
        if not (self.labels or self.fields or self.image or self.unhealthy):
            return True
        obj = self.kind.message.FromString(data)
        return (
            matches(self.labels, obj.metadata.labels)
            and all((_read(obj, each.field) == each.value) is each.equal for each in self.fields)
            and (self.image is None or any(map(self.image.finds, images_of(obj))))
            and (not self.unhealthy or _may_be_unhealthy(obj))
        )


def _may_be_unhealthy(obj: Reported) -> bool:
    if isinstance(obj, objects.Service):
        return obj.spec.type != "ExternalName"
    return is_unhealthy(obj)


def _read(obj: Any, field: str) -> str:
    for attribute in _attributes(obj.DESCRIPTOR, field):
        obj = getattr(obj, attribute)
    return str(obj).lower() if isinstance(obj, bool) else text_of(obj)


@cache
def _attributes(descriptor: Any, field: str) -> list[str]:
    """`status.podIP` is `["status", "pod_ip"]`."""
    attributes = []
    for part in field.split("."):
        (found,) = (each for each in descriptor.fields if each.json_name == part)
        attributes.append(found.name)
        descriptor = found.message_type
    return attributes
