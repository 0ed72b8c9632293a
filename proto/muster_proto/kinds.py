"""The kinds that members report."""

from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

from muster_proto import objects_pb2 as objects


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
    def name(self) -> str:
        return self.message.__name__

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.versions[0]}".removeprefix("/")


PODS = Kind(
    objects.Pod,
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
SERVICES = Kind(objects.Service, "services", ("svc",), fields=("spec.clusterIP", "spec.type"))
ENDPOINTS = Kind(objects.Endpoints, "endpoints", ("ep",))
ENDPOINT_SLICES = Kind(objects.EndpointSlice, "endpointslices", group="discovery.k8s.io")
NODES = Kind(objects.Node, "nodes", ("no",), namespaced=False, fields=("spec.unschedulable",))
SERVICE_CIDRS = Kind(
    objects.ServiceCIDR,
    "servicecidrs",
    group="networking.k8s.io",
    versions=("v1", "v1beta1"),
    namespaced=False,
    optional=True,
)

_ALL: tuple[Kind[Reported], ...] = (
    PODS,
    SERVICES,
    ENDPOINTS,
    ENDPOINT_SLICES,
    NODES,
    SERVICE_CIDRS,
)
KINDS = {kind.plural: kind for kind in _ALL}


def key_of(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def split_key(key: str) -> tuple[str, str]:
    """The namespace, which may be empty, and the name."""
    namespace, _, name = key.rpartition("/")
    return namespace, name


def kind_named(text: str) -> Kind[Reported]:
    """Takes what kubectl does: plural, singular or short, in any case, with or without a group."""
    name, _, group = text.lower().partition(".")
    for kind in KINDS.values():
        if name in (kind.plural, kind.name.lower(), *kind.short_names) and group in (
            "",
            kind.group,
        ):
            return kind
    raise ValueError(f"{text!r} is not a kind that members report. Try one of {', '.join(KINDS)}")
