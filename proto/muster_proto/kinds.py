"""The kinds that members report."""

import re
from dataclasses import dataclass, replace
from typing import Generic, Protocol, Self, TypeVar

from muster_proto import objects_pb2 as objects
from muster_proto.names_pb2 import Names


class Reported(Protocol):
    """A top-level message of objects.proto."""

    @property
    def metadata(self) -> objects.ObjectMeta: ...
    @classmethod
    def FromString(cls, data: bytes, /) -> Self: ...
    def DiscardUnknownFields(self) -> None: ...
    def SerializeToString(self, *, deterministic: bool = ...) -> bytes: ...


M_co = TypeVar("M_co", bound=Reported, covariant=True)


@dataclass(frozen=True)
class Kind(Generic[M_co]):
    message: type[M_co]
    name: str
    plural: str
    short_names: tuple[str, ...] = ()
    group: str = ""
    versions: tuple[str, ...] = ("v1",)
    namespaced: bool = True
    optional: bool = False
    """Whether a cluster may not serve it. For any other kind, a 404 is a fault."""
    fields: tuple[str, ...] = ()
    """What an API server takes in a field selector, besides the name and the namespace."""

    @property
    def is_built_in(self) -> bool:
        """Whether objects.proto has a message for it."""
        return self.message is not objects.Other

    @property
    def id(self) -> str:
        """Its name in the agent config, on the wire and in the inventory."""
        return self.plural if self.is_built_in else f"{self.plural}.{self.group}".removesuffix(".")

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.versions[0]}".removeprefix("/")

    @property
    def selectable_fields(self) -> tuple[str, ...]:
        return ("metadata.name", *(["metadata.namespace"] * self.namespaced), *self.fields)

    def answers_to(self, text: str) -> bool:
        """As for kubectl: plural, singular or short, in any case, with or without the group."""
        name, _, group = text.lower().partition(".")
        named = name in (self.plural, self.name.lower(), *self.short_names)
        return (
            bool(name) and named and group in ("", self.group, f"{self.versions[0]}.{self.group}")
        )


PODS = Kind(
    objects.Pod,
    "Pod",
    "pods",
    ("po",),
    fields=(
        "spec.hostNetwork",
        "spec.nodeName",
        "spec.restartPolicy",
        "spec.schedulerName",
        "spec.serviceAccountName",
        "status.nominatedNodeName",
        "status.phase",
        "status.podIP",
    ),
)
SERVICES = Kind(
    objects.Service, "Service", "services", ("svc",), fields=("spec.clusterIP", "spec.type")
)
ENDPOINTS = Kind(objects.Endpoints, "Endpoints", "endpoints", ("ep",))
ENDPOINT_SLICES = Kind(
    objects.EndpointSlice, "EndpointSlice", "endpointslices", group="discovery.k8s.io"
)
NODES = Kind(
    objects.Node, "Node", "nodes", ("no",), namespaced=False, fields=("spec.unschedulable",)
)
SERVICE_CIDRS = Kind(
    objects.ServiceCIDR,
    "ServiceCIDR",
    "servicecidrs",
    group="networking.k8s.io",
    versions=("v1", "v1beta1"),
    namespaced=False,
    optional=True,
)
NAMESPACES = Kind(
    objects.Namespace,
    "Namespace",
    "namespaces",
    ("ns",),
    namespaced=False,
    fields=("status.phase",),
)
DEPLOYMENTS = Kind(objects.Deployment, "Deployment", "deployments", ("deploy",), group="apps")
STATEFUL_SETS = Kind(objects.StatefulSet, "StatefulSet", "statefulsets", ("sts",), group="apps")
DAEMON_SETS = Kind(objects.DaemonSet, "DaemonSet", "daemonsets", ("ds",), group="apps")

_BUILT_IN: tuple[Kind[Reported], ...] = (
    PODS,
    SERVICES,
    ENDPOINTS,
    ENDPOINT_SLICES,
    NODES,
    SERVICE_CIDRS,
    NAMESPACES,
    DEPLOYMENTS,
    STATEFUL_SETS,
    DAEMON_SETS,
)
KINDS = {kind.id: kind for kind in _BUILT_IN}

# The member's admin turns this one on, not the agent config, and it never holds up a join.
SERVICE_EXPORTS = Kind(
    objects.ServiceExport,
    "ServiceExport",
    "serviceexports",
    ("svcex", "svcexport"),
    group="multicluster.x-k8s.io",
    versions=("v1beta1",),
)
DECLARED = KINDS | {SERVICE_EXPORTS.id: SERVICE_EXPORTS}

# Deleting one of these takes other objects, or data, with it.
PROTECTED_KINDS = (
    "Namespace",
    "CustomResourceDefinition.apiextensions.k8s.io",
    "PersistentVolumeClaim",
)

_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_ID = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")
_ID_LENGTH = 200
# The core group is closed, so a word without a dot that is not here is a slip of the pen.
OTHER_CORE_KINDS = (
    "configmaps",
    "events",
    "limitranges",
    "persistentvolumeclaims",
    "persistentvolumes",
    "podtemplates",
    "replicationcontrollers",
    "resourcequotas",
    "serviceaccounts",
)


def built_in_named(text: str) -> Kind[Reported] | None:
    return next((kind for kind in DECLARED.values() if kind.answers_to(text)), None)


def refuse_secrets(text: str) -> None:
    if text.lower().removesuffix(".").removesuffix(".v1") in ("secret", "secrets"):
        raise ValueError("Secrets are never reported, not even by name")


def kind_of(id: str, names: Names | None = None) -> Kind[Reported]:
    """Raises ValueError for what cannot be reported. `names` is for a kind that is not built in."""
    if id in DECLARED:
        return DECLARED[id]
    refuse_secrets(id)
    if built_in := built_in_named(id):
        raise ValueError(f"write {id!r} as {built_in.id}")
    plural, _, group = id.partition(".")
    if len(id) > _ID_LENGTH or not _ID.fullmatch(id) or not (group or id in OTHER_CORE_KINDS):
        raise ValueError(
            f"{id[:_ID_LENGTH]!r} is not one of {', '.join(KINDS)}, "
            "nor a plural with its group, such as jobs.batch"
        )
    kind = Kind(objects.Other, "", plural, group=group, optional=True)
    if not (names and names.kind):
        return kind
    return replace(
        kind,
        name=names.kind,
        short_names=tuple(names.short_names),
        versions=(names.version,),
        namespaced=names.namespaced,
    )


def key_of(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def split_key(key: str) -> tuple[str, str]:
    """The namespace, which may be empty, and the name."""
    namespace, _, name = key.rpartition("/")
    return namespace, name


def text_of(field: str | bytes) -> str:
    """Protobuf yields bytes for a string that is not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="replace")
