"""Asks an API server what someone may do."""

from msgspec import field

from muster_kube.client import Client
from muster_kube.resource import Model, Object, Resource


class User(Model, frozen=True, kw_only=True):
    """A whole identity, as the API server authenticated it."""

    name: str
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, tuple[str, ...]] = field(default_factory=dict)


class Action(Model, frozen=True, kw_only=True):
    verb: str
    group: str = ""
    resource: str
    subresource: str = ""
    namespace: str = ""
    name: str = ""


class _Spec(Model, frozen=True, kw_only=True):
    user: str
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, tuple[str, ...]] = field(default_factory=dict)
    resource_attributes: Action


class _Status(Model, frozen=True, kw_only=True):
    allowed: bool = False


class _Review(Object, frozen=True, kw_only=True):
    resource = Resource("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews")
    spec: _Spec
    status: _Status = _Status()


async def may(client: Client, user: User, action: Action) -> bool:
    spec = _Spec(
        user=user.name,
        uid=user.uid,
        groups=user.groups,
        extra=user.extra,
        resource_attributes=action,
    )
    return (await client.create(_Review(spec=spec))).status.allowed
