"""Keeps the CA, the hub's own certificate and its published addresses."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import grpc
import structlog
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from msgspec.structs import replace

from muster_hub import names
from muster_hub.caches import Caches
from muster_hub.identity.authority import Authority
from muster_hub.identity.enrolments import Enrolments
from muster_hub.identity.record import SECRET_TYPE
from muster_hub.info import Info, Settings
from muster_kube.errors import ConfigError
from muster_kube.queue import WorkQueue
from muster_kube.resource import Metadata
from muster_proto.certificates import Claim, Issued, Role
from muster_proto.issuing import BACKDATE
from muster_proto.link_pb2 import Certificate
from muster_proto.version import VERSION

log = structlog.get_logger()

# With the default lifetime of a year, certificates are renewed monthly.
_RENEWALS_PER_LIFETIME = 12
_KEY = "trust"


class Trust:
    authority: Authority
    """Set once `ready` is."""

    def __init__(
        self, caches: Caches, enrolments: Enrolments, *, lifetime: timedelta, listen: str
    ) -> None:
        self._caches = caches
        self._enrolments = enrolments
        self._lifetime = lifetime
        self._listen = listen
        self._served: tuple[Authority, datetime] | None = None
        self.addresses: tuple[str, ...] = ()
        self.ready = asyncio.Event()
        self._leads = False
        self.on_change: Callable[[], None] = lambda: None
        self.queue = WorkQueue("trust", self._reconcile)
        for cache in (caches.secrets, caches.config_maps, caches.services):
            cache.on_change(self._notice)
        self.queue.add(_KEY)

    def lead(self, leads: bool) -> None:
        """Only the holder of the Lease writes. The others serve what it has written."""
        self._leads = leads
        self.queue.add(_KEY)

    def certify_member(self, member: str, key: CertificatePublicKeyTypes) -> Certificate:
        pem = self.authority.issue(
            Claim(Role.MEMBER, member), key, now=datetime.now(UTC), lifetime=self._lifetime
        )
        return Certificate(certificate=pem, authorities=self.authority.trusted)

    def is_due(self, issued: Issued, now: datetime) -> bool:
        since = issued.not_before + BACKDATE
        lifetime = min(self._lifetime, issued.not_after - since)
        return now >= since + lifetime / _RENEWALS_PER_LIFETIME

    def server_credentials(self) -> grpc.ServerCredentials:
        """gRPC asks before each handshake, so renewal needs neither a timer nor a restart."""
        self._served = None
        first = self._renew_serving()
        assert first is not None
        return grpc.dynamic_ssl_server_credentials(
            first,
            self._renew_serving,  # type: ignore[arg-type]
            require_client_authentication=True,
        )

    def _renew_serving(self) -> grpc.ServerCertificateConfiguration | None:
        now, authority = datetime.now(UTC), self.authority
        if self._served and self._served[0] == authority and now < self._served[1]:
            return None
        self._served = authority, now + self._lifetime / _RENEWALS_PER_LIFETIME
        pair = authority.issue_serving(now=now, lifetime=self._lifetime)
        return grpc.ssl_server_certificate_configuration([pair], authority.trusted)

    def _notice(self, changed: Metadata) -> None:
        # An enrolment matters only to the end of a rotation.
        is_routine = names.MEMBER_LABEL in changed.labels and self.ready.is_set()
        if changed.namespace == names.NAMESPACE and (not is_routine or self.authority.retiring):
            self.queue.add(_KEY)

    async def _reconcile(self, _: str) -> None:
        caches = self._caches
        settings = Settings.read(caches.config_maps.get(names.SETTINGS_CONFIG_MAP, names.NAMESPACE))
        secret = caches.secrets.get(names.CA_SECRET, names.NAMESPACE)
        if not (self._leads or secret):
            return
        authority = (
            Authority.read(secret)
            if secret and not self._leads
            else await self._authority(settings)
        )
        addresses = self._addresses(settings)
        if self.ready.is_set() and (authority, addresses) != (self.authority, self.addresses):
            asyncio.get_running_loop().call_soon(self.on_change)
        self.authority, self.addresses = authority, addresses
        if self._leads:
            await caches.config_maps.ensure(
                Info(addresses, authority.trusted, VERSION).config_map()
            )
        self.ready.set()

    async def _authority(self, settings: Settings) -> Authority:
        secrets, now = self._caches.secrets, datetime.now(UTC)
        secret = secrets.get(names.CA_SECRET, names.NAMESPACE)
        if secret is None and self.ready.is_set():
            log.warning("the CA was deleted, and is being put back")
            secret = await secrets.create(self.authority.secret())
        elif secret is None:
            if settings.existing_ca or any(s.type == SECRET_TYPE for s in secrets):
                raise ConfigError(
                    f"waiting for the Secret {names.NAMESPACE}/{names.CA_SECRET} to be restored, "
                    "because a new CA would lock every member out"
                )
            log.info("creating the CA")
            secret = await secrets.create(Authority.new(now).secret())

        authority = Authority.read(secret)
        if authority.retiring:
            if any(record.roots(now) - {authority.id} for record in self._enrolments):
                self.queue.add_after(_KEY, 60)  # An open invitation may expire.
            else:
                log.info("every member has moved to the new CA")
                await secrets.replace(replace(secret, data=secret.data | {"retiring.crt": b""}))
        return authority

    def _addresses(self, settings: Settings) -> tuple[str, ...]:
        if settings.addresses:
            return settings.addresses
        if service := self._caches.services.get(names.SERVICE, names.NAMESPACE):
            return service.external_addresses
        host = self._listen.rpartition(":")[0].strip("[]")
        try:
            return () if ip_address(host).is_unspecified else (self._listen,)
        except ValueError:
            return (self._listen,)
