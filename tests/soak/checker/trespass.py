"""Nothing is deleted without an order, and no foreign object is touched. No I/O."""

import re
from collections.abc import Iterator

from tests.soak.checker.audit import Write
from tests.soak.declared import Declared
from tests.soak.workload import DISTANT, SHARED
from tests.soak.world import NAMESPACE

_IMPORTED = {
    "serviceimports": r"(.+)",
    "services": r"derived-(.+)-[0-9a-f]{20}",
    "endpointslices": r"imported-(.+)-[0-9a-f]{20}",
}


def on_member(write: Write, declared: Declared) -> Iterator[str]:
    of = write.of
    if of.namespace == "muster-agent" or (of.resource, of.subresource) == (
        "serviceexports",
        "status",
    ):
        return
    owner = _owner(write, declared)
    if owner is None:
        yield f"touched a foreign object: {write}"
    elif write.deletes and not declared.was_ordered(*owner, by=write.ended):
        # An exporter that is out of contact loses its slices, if the service has another.
        is_withdrawal = of.resource == "endpointslices" and owner[1] in (SHARED, DISTANT)
        if not is_withdrawal:
            yield f"deleted without an order: {write}"


def on_hub(write: Write, declared: Declared) -> Iterator[str]:
    of = write.of
    if of.namespace and not of.namespace.startswith("muster-") and of.resource != "events":
        yield f"touched a foreign object: {write}"
    if not write.deletes:
        return
    match of.resource:
        case "rolebindings":
            member = of.namespace.removeprefix("muster-member-")
            allowed = declared.was_ordered("suspension", member, by=write.ended)
        case "configmaps":
            allowed = declared.was_ordered(
                "bundle", of.name.removeprefix("bundle-"), by=write.ended
            )
        case "secrets":
            allowed = of.name in declared.members  # Its invitation, which is spent.
        case resource:
            allowed = resource == "controllerrevisions"  # Only the last ten are kept.
    if not allowed:
        yield f"deleted without an order: {write}"


def _owner(write: Write, declared: Declared) -> tuple[str, str] | None:
    of = write.of
    if of.namespace != NAMESPACE:
        return None
    if of.resource == "configmaps":
        return ("configmap", of.name) if of.name in declared.delivered else None
    named = of.resource in _IMPORTED and re.fullmatch(_IMPORTED[of.resource], of.name)
    return ("service", named[1]) if named and named[1] in declared.exports else None
