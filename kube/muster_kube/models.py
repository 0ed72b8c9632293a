"""Built-in kinds, narrowed to the fields that Muster reads or writes."""

from datetime import datetime

from msgspec import field

from muster_kube.client import Client
from muster_kube.errors import Unreachable
from muster_kube.resource import Model, Object, Resource

_RBAC = "rbac.authorization.k8s.io"


class Namespace(Object, frozen=True, kw_only=True):
    resource = Resource("v1", "Namespace", "namespaces")


class ConfigMap(Object, frozen=True, kw_only=True):
    resource = Resource("v1", "ConfigMap", "configmaps")
    data: dict[str, str] = field(default_factory=dict)
    binary_data: dict[str, bytes] = field(default_factory=dict)
    immutable: bool = False


class Secret(Object, frozen=True, kw_only=True):
    resource = Resource("v1", "Secret", "secrets")
    type: str = ""
    data: dict[str, bytes] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Secret({self.metadata.namespace}/{self.metadata.name})"


class ServiceAccount(Object, frozen=True, kw_only=True):
    resource = Resource("v1", "ServiceAccount", "serviceaccounts")


class ServicePort(Model, frozen=True, kw_only=True):
    port: int


class ServiceSpec(Model, frozen=True, kw_only=True):
    ports: tuple[ServicePort, ...] = ()


class Ingress(Model, frozen=True, kw_only=True):
    ip: str = ""
    hostname: str = ""


class LoadBalancer(Model, frozen=True, kw_only=True):
    ingress: tuple[Ingress, ...] = ()


class ServiceStatus(Model, frozen=True, kw_only=True):
    load_balancer: LoadBalancer = LoadBalancer()


class Service(Object, frozen=True, kw_only=True):
    resource = Resource("v1", "Service", "services")
    spec: ServiceSpec = ServiceSpec()
    status: ServiceStatus = ServiceStatus()

    @property
    def external_addresses(self) -> tuple[str, ...]:
        """HOST:PORT of its first port, on each load balancer that it has been given."""
        hosts = (entry.hostname or entry.ip for entry in self.status.load_balancer.ingress)
        return tuple(
            f"[{host}]:{port.port}" if ":" in host else f"{host}:{port.port}"
            for host in filter(None, hosts)
            for port in self.spec.ports[:1]
        )


class Rule(Model, frozen=True, kw_only=True):
    api_groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    resource_names: tuple[str, ...] = ()
    verbs: tuple[str, ...] = ()


class Role(Object, frozen=True, kw_only=True):
    resource = Resource(f"{_RBAC}/v1", "Role", "roles")
    rules: tuple[Rule, ...] | None = None


class Reference(Model, frozen=True, kw_only=True):
    """A subject or a role in a binding."""

    api_group: str = ""
    kind: str
    name: str
    namespace: str = ""


class RoleBinding(Object, frozen=True, kw_only=True):
    resource = Resource(f"{_RBAC}/v1", "RoleBinding", "rolebindings")
    role_ref: Reference
    subjects: tuple[Reference, ...] = ()


class DefinedVersion(Model, frozen=True, kw_only=True):
    name: str
    served: bool = False
    storage: bool = False


class Definition(Model, frozen=True, kw_only=True):
    versions: tuple[DefinedVersion, ...] = ()


class CustomResourceDefinition(Object, frozen=True, kw_only=True):
    resource = Resource(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions"
    )
    spec: Definition = Definition()

    @property
    def served_version(self) -> str | None:
        """The stored one if that is served, since it needs no conversion."""
        served = [version for version in self.spec.versions if version.served]
        if not served or self.metadata.deletion_timestamp:
            return None
        return max(served, key=lambda version: version.storage).name


class ObjectReference(Model, frozen=True, kw_only=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""


class Event(Object, frozen=True, kw_only=True):
    resource = Resource("v1", "Event", "events")
    involved_object: ObjectReference
    type: str = ""
    reason: str = ""
    message: str = ""
    source: dict[str, str] = field(default_factory=dict)
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None
    count: int = 0


async def cluster_id(client: Client) -> str:
    """The UID of kube-system, which lasts exactly as long as the cluster does."""
    namespace = await client.get(Namespace, "kube-system")
    if namespace is None:
        raise Unreachable("the cluster has no kube-system namespace yet")
    return namespace.metadata.uid
