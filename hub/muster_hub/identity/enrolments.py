"""Reads and writes enrolment records."""

import contextlib
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from grpc import StatusCode
from msgspec.structs import replace

from muster_hub.identity.record import SECRET_TYPE, Holder, Record, secret_name
from muster_hub.names import MEMBER_LABEL, NAMESPACE
from muster_hub.refusal import Refusal
from muster_kube.cache import Cache
from muster_kube.client import Client
from muster_kube.errors import ConfigError
from muster_kube.models import Secret
from muster_kube.resource import Metadata
from muster_kube.retry import patiently


class Enrolments:
    def __init__(self, client: Client, secrets: Cache[Secret]) -> None:
        self._client = client
        self._secrets = secrets
        self._enrolling: list[tuple[str, str]] = []
        self._names: dict[str, set[str]] = {}  # Those that each cluster has had, by its ID.
        secrets.on_change(self._index)

    def get(self, member: str) -> Record:
        return Record.read(member, self._secrets.get(secret_name(member), NAMESPACE))

    def may_hold(self, member: str) -> bool:
        """Whether the member is enrolled, or has a damaged record that may say so."""
        try:
            return self.get(member).holder is not None
        except ConfigError:
            return True

    def __iter__(self) -> Iterator[Record]:
        """Leaves out damaged records, which are the trouble of their own member alone."""
        for secret in self._secrets:
            if secret.type == SECRET_TYPE:
                try:
                    yield Record.of(secret)
                except ConfigError:
                    continue

    async def refresh(self, member: str) -> None:
        await self._secrets.refresh(secret_name(member), NAMESPACE)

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
        cluster, now = applicant.cluster_id, datetime.now(UTC)
        try:
            self.get(member).enrolled(applicant, now)  # Only the invited learn of other names.
        except Refusal:
            await self.refresh(member)  # Another replica may have just issued the invitation.
            self.get(member).enrolled(applicant, now)
        # Noted before the write, or one cluster could take two names at the same moment.
        names = self._names.setdefault(cluster, set())
        for other in names - {member}:
            holder = None
            with contextlib.suppress(ConfigError):
                holder = self.get(other).holder
            if (cluster, other) in self._enrolling or (holder and holder.cluster_id == cluster):
                raise Refusal(
                    StatusCode.PERMISSION_DENIED,
                    f"this cluster has already joined as {other}. "
                    f"To rename it, first run: muster leave {other}",
                )
        names.add(member)
        self._enrolling.append((cluster, member))
        try:
            await self.update(member, lambda record: record.enrolled(applicant, now))
        finally:
            self._enrolling.remove((cluster, member))

    def _index(self, changed: Metadata) -> None:
        if member := changed.labels.get(MEMBER_LABEL):
            with contextlib.suppress(ConfigError):
                if holder := self.get(member).holder:
                    self._names.setdefault(holder.cluster_id, set()).add(member)

    async def revoke(self, member: str) -> None:
        await self._client.delete(Secret.resource, secret_name(member), NAMESPACE)
