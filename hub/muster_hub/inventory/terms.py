"""What an object is indexed under."""

from collections.abc import Iterator
from typing import TypeAlias

from muster_kube.syntax.images import Image, parse_image
from muster_proto import objects_pb2 as objects
from muster_proto.health import is_unhealthy
from muster_proto.kinds import Reported, key_of, text_of
from muster_proto.services import SERVICE_NAME_LABEL

Terms: TypeAlias = frozenset[tuple[str, str]]

# No label's key has a space.
IMAGE = " image"
PHASE = " phase"
UNHEALTHY = " unhealthy"

_IMAGE_LENGTH = 512


def terms_of(obj: Reported) -> Terms:
    labels = obj.metadata.labels
    found = [(key, labels[key]) for key in labels]
    found += [(IMAGE, term) for image in images_of(obj) for term in image.terms]
    if isinstance(obj, objects.Pod):
        found.append((PHASE, text_of(obj.status.phase)))
    if is_unhealthy(obj):
        found.append((UNHEALTHY, ""))
    return frozenset(found)


def anchor_of(obj: Reported) -> str | None:
    if isinstance(obj, objects.Pod):
        return text_of(obj.spec.node_name)
    if isinstance(obj, objects.EndpointSlice) and not is_unhealthy(obj):
        return key_of(obj.metadata.namespace, obj.metadata.labels.get(SERVICE_NAME_LABEL, ""))
    return None


def images_of(obj: Reported) -> Iterator[Image]:
    if isinstance(obj, objects.Pod):
        spec = obj.spec
    elif isinstance(obj, objects.Deployment | objects.StatefulSet | objects.DaemonSet):
        spec = obj.spec.template.spec
    else:
        return
    for container in spec.containers[:] + spec.init_containers[:]:
        yield parse_image(text_of(container.image)[:_IMAGE_LENGTH])
