"""Decides which membership the agent connects with, and keeps it saved."""

import asyncio
from collections.abc import Callable

import structlog

from muster_kube.cache import Cache
from muster_kube.client import Client
from muster_kube.models import Secret
from muster_kube.queue import WorkQueue
from muster_kube.resource import Metadata
from muster_kube.watch import Selection
from muster_member.identity import enrolment
from muster_member.identity.record import IdentityStore, Membership
from muster_member.names import NAMESPACE
from muster_member.standing import Reason, Setback
from muster_proto.certificates import roots
from muster_proto.invitation import Invitation

log = structlog.get_logger()


class Memberships:
    """Works from a cache, so an enrolled agent reaches its hub without its own API server."""

    def __init__(self, client: Client, *, invitation_secret: str) -> None:
        self._secrets = Cache(client, Secret, Selection(namespace=NAMESPACE))
        self._store = IdentityStore(self._secrets)
        self._invitation_secret = invitation_secret
        self._saving = WorkQueue("identity", self._save)
        self.current: Membership | None = None
        self.invitation: Invitation | None = None
        self.wake = asyncio.Event()
        """Set to end the session, as when the invitation has changed since `settle` last looked."""
        self.saved_roots: list[str] = []
        self.on_saved: Callable[[], None] = lambda: None
        self._secrets.on_change(self._notice)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._secrets.informer.run(), name="secrets")
            tasks.create_task(self._saving.run(), name="identity")

    async def settle(self, *, cluster_id: str, turn: int, released: bool) -> None:
        """Enrols if there is an invitation to use. `released`: the hub has disowned `current`.

        Deleting the saved identity, as an uninstall does, releases the agent too.
        """
        await self._secrets.informer.wait_synced()
        self.wake.clear()
        stored = self._store.read().membership
        # Ours may hold a renewal that is not saved yet.
        if stored and not (self.current and self.current.key == stored.key):
            self._adopt(stored)

        secret = self._secrets.get(self._invitation_secret, NAMESPACE)
        self.invitation = invitation = enrolment.read_invitation(secret) if secret else None
        if invitation and self._should_use(invitation, released=released or stored is None):
            addresses = invitation.credentials.addresses
            address = addresses[turn % len(addresses)]
            self._adopt(
                await enrolment.enrol(
                    self._store, invitation, cluster_id=cluster_id, address=address
                )
            )
            log.info("enrolled", member=invitation.member)
        elif self.current is None:
            where = f"{NAMESPACE}/{self._invitation_secret}"
            raise Setback(Reason.NO_INVITATION, f"there is no Secret {where}. Run muster join")

    def update(self, membership: Membership) -> None:
        """Takes effect at once. Saving it is retried aside."""
        if membership != self.current:
            self.current = membership
            self._saving.add("identity")

    def _should_use(self, invitation: Invitation, *, released: bool) -> bool:
        if self.current is None:
            return True
        if invitation.id == self.current.invitation:
            return False
        # A hub that is merely away must not lose its member to another hub, or another name.
        same_hub = self.current.is_with(invitation.credentials.authorities)
        return released or (same_hub and invitation.member == self.current.member)

    def _adopt(self, saved: Membership) -> None:
        self.current, self.saved_roots = saved, roots(saved.authorities.encode())

    async def _save(self, _: str) -> None:
        stored, current = self._store.read().membership, self.current
        if current and (stored is None or stored.key == current.key):
            await self._store.enrolled(current)
            self.saved_roots = roots(current.authorities.encode())
            self.on_saved()

    def _notice(self, changed: Metadata) -> None:
        if changed.name == self._invitation_secret:
            self.wake.set()
