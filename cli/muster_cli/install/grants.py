"""The rights that a member's admin may add to the agent's own.

Each is a set of objects in manifests/ under one label, a field of `AgentOptions`, and a function
here that fills the first in from the second. templates/agent.yaml does the same for the chart.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

from muster_cli.install.installation import Blanks, Options, only
from muster_proto.kinds import kind_of

Manifests: TypeAlias = list[dict[str, Any]]


class AgentOptions(Options, frozen=True, kw_only=True):
    allow_read: tuple[str, ...] = ()
    allow_namespace: tuple[str, ...] = ()
    allow_apply: bool = False
    enable_services: bool = False


def granted(options: AgentOptions, blank: Blanks) -> Iterator[dict[str, Any]]:
    if options.allow_read:
        yield from _reading(blank("read"), options.allow_read)
    for namespace in options.allow_namespace:
        for manifest in blank("namespace"):
            manifest["metadata"]["namespace"] = namespace
            yield manifest
    if options.allow_apply:
        yield from blank("apply")
    if options.enable_services:
        yield from blank("services")


def _reading(manifests: Manifests, kinds: tuple[str, ...]) -> Manifests:
    role = only(manifests, "ClusterRole")
    (rule,) = role["rules"]
    role["rules"] = [
        {"apiGroups": [kind.group], "resources": [kind.plural], "verbs": [*rule["verbs"]]}
        for kind in map(kind_of, kinds)
    ]
    return manifests
