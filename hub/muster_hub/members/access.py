"""A member's grant: its namespace, Role and RoleBinding on the hub cluster."""

from http import HTTPStatus

import tenacity

from muster_hub import names, rights
from muster_hub.caches import Caches
from muster_kube.auth.reviews import may
from muster_kube.client import Client
from muster_kube.conditions import Verdict
from muster_kube.errors import ApiError
from muster_kube.models import Namespace, Reference, Role, RoleBinding, Rule
from muster_kube.resource import Metadata
from muster_kube.retry import backoff

GRANT = "muster-member"
_RBAC = "rbac.authorization.k8s.io"


class Access:
    def __init__(self, client: Client, caches: Caches) -> None:
        self._client = client
        self._caches = caches
        # The versions of the Role and the RoleBinding that a review last confirmed.
        self._confirmed: dict[str, tuple[str, str]] = {}
        self._revoked: set[str] = set()

    async def ensure_namespace(self, member: str) -> bool:
        """Returns False while an earlier one is still being deleted."""
        namespaces, labels = self._caches.namespaces, {names.MEMBER_LABEL: member}
        name = names.member_namespace(member)
        wanted = Namespace(metadata=Metadata(name=name, labels=labels | names.OUR_LABELS))
        found = namespaces.get(name)
        if found is None:
            try:
                found = await namespaces.create(wanted)
            except ApiError as error:
                if error.code != HTTPStatus.CONFLICT:
                    raise
                found = await self._client.patch(wanted, {"metadata": {"labels": labels}})
        return found.metadata.deletion_timestamp is None

    async def grant(self, member: str) -> Verdict:
        """Writes only what differs, and asks for a review only after something did."""
        self._revoked.discard(member)
        role = await self._caches.roles.ensure(_role(member))
        binding = await self._caches.bindings.ensure(_binding(member))
        versions = role.metadata.resource_version, binding.metadata.resource_version
        if self._confirmed.get(member) != versions and not await self._review(member):
            return Verdict(
                False,
                "ReviewDenied",
                "The Role and RoleBinding exist, but a SubjectAccessReview denies the member. "
                "Check that the hub cluster authorises with RBAC.",
            )
        self._confirmed[member] = versions
        return Verdict(True, "Granted", "A SubjectAccessReview confirms the member's Role.")

    async def revoke(self, member: str) -> None:
        self._confirmed.pop(member, None)
        namespace = names.member_namespace(member)
        # The first time, ask even if the cache has none: the binding may have lost its label.
        if member not in self._revoked or self._caches.bindings.get(GRANT, namespace):
            await self._client.delete(RoleBinding.resource, GRANT, namespace)
            self._revoked.add(member)

    async def remove_namespace(self, member: str) -> None:
        """Does not wait for it to go. One that was there before the member is handed back."""
        name = names.member_namespace(member)
        found = self._caches.namespaces.get(name)
        if found is None:
            return
        if names.OUR_LABELS.items() <= found.metadata.labels.items():
            await self._client.delete(Namespace.resource, name)
        else:
            await self._client.delete(Role.resource, GRANT, name)
            await self._client.patch(found, {"metadata": {"labels": {names.MEMBER_LABEL: None}}})

    def forget(self, member: str) -> None:
        self._confirmed.pop(member, None)
        self._revoked.discard(member)

    async def _review(self, member: str) -> bool:
        """The authoriser learns of a new binding a moment after it is written."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_result(lambda allowed: not allowed),
            wait=lambda attempt: backoff(attempt, cap=0.5),
            stop=tenacity.stop_after_delay(2),
            retry_error_callback=lambda _: False,
        )
        return await retrying(may, self._client, rights.member_user(member), rights.connect(member))


def _metadata(member: str) -> Metadata:
    namespace = names.member_namespace(member)
    return Metadata(name=GRANT, namespace=namespace, labels={names.MEMBER_LABEL: member})


def _role(member: str) -> Role:
    action = rights.connect(member)
    rule = Rule(api_groups=(action.group,), resources=(action.resource,), verbs=(action.verb,))
    return Role(metadata=_metadata(member), rules=(rule,))


def _binding(member: str) -> RoleBinding:
    return RoleBinding(
        metadata=_metadata(member),
        role_ref=Reference(api_group=_RBAC, kind="Role", name=GRANT),
        subjects=(Reference(api_group=_RBAC, kind="User", name=rights.member_user(member).name),),
    )
