"""Built-in kinds, narrowed to the fields that Muster reads or writes."""

from datetime import datetime

from msgspec import field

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
