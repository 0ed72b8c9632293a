"""Answers CertificateSigningRequests for Muster's signer names.

The API server has recorded who asked. The hub checks that person's rights itself, whoever else
may have approved the request, and decides what the certificate says.
"""

from datetime import UTC, datetime, timedelta

import msgspec
import structlog
from cryptography.exceptions import UnsupportedAlgorithm
from msgspec.structs import replace

from muster_hub import names, rights
from muster_hub.caches import Caches
from muster_hub.identity.invitations import Invitations
from muster_hub.identity.trust import Trust
from muster_kube.auth.reviews import Action, User, may
from muster_kube.auth.signing_requests import RequestCondition, RequestSpec, SigningRequest
from muster_kube.client import Client
from muster_kube.errors import ConfigError
from muster_kube.queue import WorkQueue
from muster_proto.certificates import Claim, Request, Role

log = structlog.get_logger()

_HOUR = timedelta(hours=1)


class _Denied(Exception):
    pass


class Signer:
    def __init__(
        self, client: Client, caches: Caches, trust: Trust, invitations: Invitations
    ) -> None:
        self._client = client
        self._requests = caches.requests
        self._trust = trust
        self._invitations = invitations
        self.queue = WorkQueue("signer", self._reconcile)
        self._requests.on_change(lambda changed: self.queue.add(changed.name))

    async def _reconcile(self, name: str) -> None:
        request = self._requests.get(name)
        if request is None or request.status.certificate or request.status.refusal:
            return
        spec = request.spec
        approved = any(condition.type == "Approved" for condition in request.status.conditions)
        try:
            certificate = await self._issue(spec)
        except _Denied as denial:
            log.warning("request denied", signer=spec.signer_name, user=spec.username, why=denial)
            # An approval cannot be taken back, but the request can still fail.
            await self._decide(request, "Failed" if approved else "Denied", str(denial))
            return
        if not approved:
            request = await self._decide(request, "Approved", "The requester has the right.")
        status = replace(request.status, certificate=certificate)
        await self._requests.replace(replace(request, status=status), subresource="status")
        log.info("certificate issued", signer=spec.signer_name, user=spec.username)

    async def _issue(self, spec: RequestSpec) -> bytes:
        user = spec.requester
        lifetime = timedelta(seconds=spec.expiration_seconds) if spec.expiration_seconds else _HOUR
        try:
            request = Request.read(spec.request)
            if spec.signer_name == names.INVITATION_SIGNER:
                names.check_member_name(request.name)
        except (ValueError, UnsupportedAlgorithm) as error:
            raise _Denied(f"the request is not valid: {error}") from error

        if spec.signer_name == names.QUERY_SIGNER:
            await self._require(user, rights.QUERY_CERTIFICATE)
            claim = Claim(Role.USER, msgspec.json.encode(user).decode())
            return self._trust.authority.issue(
                claim, request.key, now=datetime.now(UTC), lifetime=min(lifetime, _HOUR)
            )
        await self._require(user, rights.invite(request.name, replace=request.replace))
        try:
            return await self._invitations.issue(
                request.name, request.key, ttl=lifetime, replace=request.replace
            )
        except ConfigError as error:  # The member's enrolment record is damaged.
            raise _Denied(str(error)) from error

    async def _require(self, user: User, action: Action) -> None:
        if not await may(self._client, user, action):
            raise _Denied(rights.denial(user, action))

    async def _decide(self, request: SigningRequest, type_: str, message: str) -> SigningRequest:
        decision = RequestCondition(type=type_, status="True", reason="MusterHub", message=message)
        status = replace(request.status, conditions=(*request.status.conditions, decision))
        subresource = "status" if type_ == "Failed" else "approval"
        return await self._requests.replace(
            replace(request, status=status), subresource=subresource
        )
