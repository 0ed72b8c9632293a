"""The Bundle type. Its schema is in deploy/hub/manifests/."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import field

from muster_hub.names import GROUP
from muster_kube.conditions import Condition
from muster_kube.resource import Model, Object, Resource
from muster_kube.syntax.selectors import Operator, Requirement, matches

OperatorName = Literal["In", "NotIn", "Exists", "DoesNotExist"]
OPERATORS: dict[OperatorName, Operator] = {
    "In": Operator.IN,
    "NotIn": Operator.NOT_IN,
    "Exists": Operator.EXISTS,
    "DoesNotExist": Operator.DOES_NOT_EXIST,
}


class Expression(Model, frozen=True, kw_only=True):
    key: str
    operator: OperatorName
    values: tuple[str, ...] = ()


class Selector(Model, frozen=True, kw_only=True):
    """An empty one matches everything."""

    match_labels: dict[str, str] = field(default_factory=dict)
    match_expressions: tuple[Expression, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        expressions = (
            Requirement(each.key, OPERATORS[each.operator], each.values)
            for each in self.match_expressions
        )
        return self.match_labels.items() <= labels.items() and matches(expressions, labels)


class Target(Model, frozen=True, kw_only=True):
    kind: str
    name: str = ""
    namespace: str = ""


class Override(Model, frozen=True, kw_only=True):
    member_selector: Selector = field(default_factory=Selector)
    target: Target
    patch: dict[str, Any] = field(default_factory=dict)
    json_patch: tuple[dict[str, Any], ...] = ()


class Stage(Model, frozen=True, kw_only=True):
    name: str
    member_selector: Selector = field(default_factory=Selector)
    max_unavailable: int | str = "100%"
    soak: str = "0s"
    approval: bool = False


class Content(Model, frozen=True, kw_only=True):
    """What a revision holds."""

    manifests: tuple[dict[str, Any], ...] = ()
    overrides: tuple[Override, ...] = ()
    namespace: str = ""


class BundleSpec(Content, frozen=True, kw_only=True):
    member_selector: Selector | None = None
    members: tuple[str, ...] | None = None
    stages: tuple[Stage, ...] = ()
    paused: bool = False
    adopt: bool = False
    prune: bool = False
    prune_protected: bool = False

    @property
    def content(self) -> Content:
        return Content(manifests=self.manifests, overrides=self.overrides, namespace=self.namespace)

    def selects(self, member: str, labels: Mapping[str, str]) -> bool:
        if self.member_selector is None and self.members is None:
            return True
        by_label = self.member_selector is not None and self.member_selector.matches(labels)
        return by_label or member in (self.members or ())


class Counts(Model, frozen=True, kw_only=True, omit_defaults=False):
    selected: int = 0
    updated: int = 0
    ready: int = 0
    failed: int = 0
    removing: int = 0


class MemberFailure(Model, frozen=True, kw_only=True):
    member: str
    message: str


class Approval(Model, frozen=True, kw_only=True):
    stage: str
    token: str


class BundleStatus(Model, frozen=True, kw_only=True):
    conditions: tuple[Condition, ...] = ()
    revision: int = 0
    stage: str = ""
    members: Counts | None = None
    left_behind: int = 0
    awaiting_approval: tuple[Approval, ...] = ()
    failures: tuple[MemberFailure, ...] = ()


class Bundle(Object, frozen=True, kw_only=True):
    resource = Resource(f"{GROUP}/v1alpha1", "Bundle", "bundles")
    spec: BundleSpec = field(default_factory=BundleSpec)
    status: BundleStatus = field(default_factory=BundleStatus)
