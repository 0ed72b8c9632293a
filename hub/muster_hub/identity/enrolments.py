"""Reads and writes enrolment records."""

import asyncio
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from grpc import StatusCode
from msgspec.structs import replace

from muster_hub.identity.record import SECRET_TYPE, Holder, Record, secret_name
from muster_hub.names import NAMESPACE
from muster_hub.refusal import Refusal
from muster_kube.cache import Cache
from muster_kube.client import Client
from muster_kube.errors import ConfigError
from muster_kube.models import Secret
from muster_kube.retry import patiently


class Enrolments:
    def __init__(self, client: Client, secrets: Cache[Secret]) -> None:
        self._client = client
        self._secrets = secrets
        self._enrolling = asyncio.Lock()

    def get(self, member: str) -> Record:
        return Record.read(member, self._secrets.get(secret_name(member), NAMESPACE))

    def __iter__(self) -> Iterator[Record]:
        """Leaves out damaged records, which are the trouble of their own member alone."""
        for secret in self._secrets:
            if secret.type == SECRET_TYPE:
                try:
                    yield Record.of(secret)
                except ConfigError:
                    continue

    async def update(self, member: str, change: Callable[[Record], Record]) -> Record:
        """`change` is run again if another write gets in between."""

        async def attempt() -> Record:
            secret = self._secrets.get(secret_name(member), NAMESPACE)
            old = Record.read(member, secret)
            if (new := change(old)) == old:
                return old
            if secret is None:
                await self._secrets.create(new.secret())
            else:
                await self._secrets.replace(replace(secret, data=new.secret().data))
            return new

        return await patiently(attempt, seconds=5)

    async def update_holder(self, member: str, key: str, **changes: object) -> Record:
        """Changes nothing if the name has passed to another key meanwhile."""

        def change(record: Record) -> Record:
            if record.holder is None or record.holder.key != key:
                return record
            return replace(record, holder=replace(record.holder, **changes))

        return await self.update(member, change)

    async def enrol(self, member: str, applicant: Holder) -> None:
        async with self._enrolling:  # Or one cluster could take two names at the same moment.
            now = datetime.now(UTC)
            self.get(member).enrolled(applicant, now)  # Only the invited learn of other names.
            for other in self:
                same = other.holder and other.holder.cluster_id == applicant.cluster_id
                if same and other.member != member:
                    raise Refusal(
                        StatusCode.PERMISSION_DENIED,
                        f"this cluster has already joined as {other.member}. "
                        f"To rename it, first run: muster leave {other.member}",
                    )
            await self.update(member, lambda record: record.enrolled(applicant, now))

    async def revoke(self, member: str) -> None:
        await self._client.delete(Secret.resource, secret_name(member), NAMESPACE)
