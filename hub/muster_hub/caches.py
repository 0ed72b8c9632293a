"""Everything that the hub watches on its own cluster."""

from collections.abc import Callable, Iterator
from typing import Any

from muster_hub import names
from muster_hub.api import MemberCluster
from muster_hub.bundles.api import Bundle
from muster_hub.bundles.history import ControllerRevision
from muster_kube.auth.signing_requests import SigningRequest
from muster_kube.cache import Cache
from muster_kube.client import Client
from muster_kube.models import ConfigMap, Namespace, Role, RoleBinding, Secret, Service
from muster_kube.resource import Metadata
from muster_kube.watch import Selection


class Caches:
    def __init__(self, client: Client) -> None:
        self.members = Cache(client, MemberCluster, Selection())
        self.namespaces = Cache(client, Namespace, Selection(labels=names.MEMBER_LABEL))
        self.roles = Cache(client, Role, Selection(labels=names.MEMBER_LABEL))
        self.bindings = Cache(client, RoleBinding, Selection(labels=names.MEMBER_LABEL))
        # A user's own agent config has no label, and no selector can name a namespace prefix.
        self.config_maps = Cache(client, ConfigMap, Selection(predicate=_is_musters))
        self.secrets = Cache(client, Secret, Selection(namespace=names.NAMESPACE))
        self.services = Cache(client, Service, Selection(namespace=names.NAMESPACE))
        self.bundles = Cache(client, Bundle, Selection())
        self.revisions = Cache(
            client,
            ControllerRevision,
            Selection(namespace=names.NAMESPACE, labels=names.BUNDLE_LABEL),
        )
        self.requests = Cache(client, SigningRequest, Selection(predicate=_is_for_muster))

    def on_member(self, notify: Callable[[str], None], *, on_all: Callable[[], None]) -> None:
        """Tells whose MemberCluster, grant, enrolment or agent config has changed."""

        def notice(changed: Metadata) -> None:
            place = changed.namespace or changed.name
            if place.startswith(names.MEMBER_NAMESPACE_PREFIX):
                notify(place.removeprefix(names.MEMBER_NAMESPACE_PREFIX))
            elif member := changed.labels.get(names.MEMBER_LABEL):
                notify(member)
            elif changed.name == names.DEFAULTS_CONFIG_MAP:
                on_all()

        self.members.on_change(lambda member: notify(member.name))
        for cache in (self.namespaces, self.roles, self.bindings, self.secrets, self.config_maps):
            cache.on_change(notice)

    def __iter__(self) -> Iterator[Cache[Any]]:
        return iter(vars(self).values())


def _is_musters(config_map: ConfigMap) -> bool:
    namespace = config_map.metadata.namespace
    return namespace == names.NAMESPACE or namespace.startswith(names.MEMBER_NAMESPACE_PREFIX)


def _is_for_muster(request: SigningRequest) -> bool:
    return request.spec.signer_name in (names.INVITATION_SIGNER, names.QUERY_SIGNER)
