"""Turns a query from the wire into a search. No I/O."""

from collections.abc import Iterable

from grpc import StatusCode

from muster_hub.inventory.finding.search import Search
from muster_hub.refusal import Refusal
from muster_kube.syntax.images import parse_pattern
from muster_kube.syntax.selectors import FieldRequirement, parse_fields, parse_labels
from muster_proto import kinds
from muster_proto.kinds import KINDS, Kind, Reported
from muster_proto.query_pb2 import Query

_MAX_REQUIREMENTS = 64
_WITH_IMAGES = (kinds.PODS, kinds.DEPLOYMENTS, kinds.STATEFUL_SETS, kinds.DAEMON_SETS)


def other_kind_named(text: str, reported: Iterable[Kind[Reported]]) -> Kind[Reported] | None:
    try:
        kinds.refuse_secrets(text)
    except ValueError as error:
        raise Refusal(StatusCode.INVALID_ARGUMENT, str(error)) from error
    # A member that does not serve a kind has no names for it, so any other's come first.
    candidates = sorted((k for k in reported if k.answers_to(text)), key=lambda k: bool(k.name))
    found = {kind.id: kind for kind in candidates}
    if len(found) > 1:
        message = f"{text!r} could be {' or '.join(sorted(found))}. Give the group too"
        raise Refusal(StatusCode.INVALID_ARGUMENT, message)
    return next(iter(found.values()), None)


def unknown_kind(text: str) -> Refusal:
    return Refusal(
        StatusCode.INVALID_ARGUMENT,
        f"no member reports {text[:64]!r}. Try one of {', '.join(KINDS)}, "
        "or add the kind to the agent config",
    )


def search_of(query: Query, kind: Kind[Reported]) -> Search:
    try:
        labels, fields = parse_labels(query.label_selector), parse_fields(query.field_selector)
        if len(labels) + len(fields) > _MAX_REQUIREMENTS:
            raise ValueError(f"selectors may have at most {_MAX_REQUIREMENTS} terms")
        for each in fields:
            if each.field not in kind.selectable_fields:
                known = ", ".join(kind.selectable_fields)
                raise ValueError(f"{kind.id} cannot be selected by {each.field!r}. Try {known}")
        if query.image and kind not in _WITH_IMAGES:
            raise ValueError(f"only {', '.join(each.id for each in _WITH_IMAGES)} have images")
        image = parse_pattern(query.image) if query.image else None
    except ValueError as error:
        raise Refusal(StatusCode.INVALID_ARGUMENT, str(error)) from error
    if query.name:
        fields += (FieldRequirement("metadata.name", True, query.name),)
    if query.namespace and kind.namespaced:
        fields += (FieldRequirement("metadata.namespace", True, query.namespace),)
    return Search(kind=kind, labels=labels, fields=fields, image=image, unhealthy=query.unhealthy)
