"""Reconciles one MemberCluster from current state. It is the only writer of status."""

import contextlib
import time
from datetime import UTC, datetime
from http import HTTPStatus

from msgspec.structs import replace

from muster_hub import names
from muster_hub.api import KindState, MemberCluster, MemberStatus
from muster_hub.caches import Caches
from muster_hub.config.config_maps import Choice, ConfigMaps
from muster_hub.identity.departures import Departures
from muster_hub.identity.enrolments import Enrolments
from muster_hub.identity.invitations import Invitations
from muster_hub.identity.record import Holder
from muster_hub.inventory.errors import InventoryError
from muster_hub.inventory.inventory import Inventory
from muster_hub.link.sessions import Sessions
from muster_hub.members.access import Access
from muster_hub.members.events import Recorder
from muster_hub.members.status import Absent, Connected, Facts, status_of
from muster_hub.wording import sentence
from muster_kube.client import Client
from muster_kube.conditions import Verdict, flips
from muster_kube.errors import ApiError, ConfigError, KubeError, has_code
from muster_kube.queue import WorkQueue
from muster_proto.kinds import KINDS, SERVICE_EXPORTS

_FIGURES_SECONDS = 30.0
# A sync passes through many states, none of which is worth a write if it is soon over.
_DETAILS_SECONDS = 2.0
_SPREAD_SECONDS = 0.03
_REGRANT_SECONDS = 5.0


class Reconciler:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        *,
        enrolments: Enrolments,
        invitations: Invitations,
        departures: Departures,
        sessions: Sessions,
        inventory: Inventory,
    ) -> None:
        self._members = caches.members
        self._enrolments = enrolments
        self._invitations = invitations
        self._departures = departures
        self._sessions = sessions
        self._inventory = inventory
        self._access = Access(client, caches)
        self._config_maps = ConfigMaps(client, caches.config_maps)
        self._written: dict[str, float] = {}
        self.recorder = Recorder(client)
        self.queue = WorkQueue("members", self._reconcile, workers=16)

        caches.on_member(self.queue.add, on_all=self.reconcile_all)
        sessions.subscribe(self.queue.add, on_figures=self.objects_changed)

    def objects_changed(self, member: str) -> None:
        """Each member has its own moment, or a large fleet's would all fall due together."""
        spread = min(_FIGURES_SECONDS, len(self._members.informer.encoded) * _SPREAD_SECONDS)
        self.queue.add_after(member, _FIGURES_SECONDS + spread * (hash(member) % 100) / 100)

    def reconcile_all(self) -> None:
        for name in self._members.informer.encoded:
            self.queue.add(name)

    async def _reconcile(self, name: str) -> None:
        member = self._members.get(name)
        if member is None:
            # Deletes nothing on the cluster: in a restore, the MemberCluster may simply come last.
            await self._forget(name)
        elif member.metadata.deletion_timestamp:
            await self._leave(member)
        else:
            await self._serve(member)

    async def _serve(self, member: MemberCluster) -> None:
        name, finalizers = member.metadata.name, member.metadata.finalizers
        if names.FINALIZER not in finalizers:  # First, so that nothing is made that could be left.
            changes = {"metadata": {"finalizers": [*finalizers, names.FINALIZER]}}
            member = await self._members.patch(member, changes)
        choice = self._config_maps.choose(member)

        # A step that fails must not keep status from saying so. It is raised afterwards.
        failure: KubeError | None = None
        access: Verdict | None = None
        try:
            access = await self._grant(member)
            if access.reason != "NamespaceTerminating":
                await self._config_maps.keep_default(member, choice.config)
        except ApiError as error:
            if access is None and not member.spec.suspended and error.transient:
                raise  # Nothing was learnt, so nothing flips.
            failure = error
            access = access or _ungranted(member, error)
        if not access.holds and not member.spec.suspended:
            self.queue.add_after(name, _REGRANT_SECONDS)

        await self._write_status(member, access, choice)
        if failure:
            raise failure

    async def _grant(self, member: MemberCluster) -> Verdict:
        name = member.metadata.name
        if member.spec.suspended:
            await self._access.revoke(name)
        if not await self._access.ensure_namespace(name):
            message = f"Namespace {names.member_namespace(name)} is being deleted. It will be back."
            return Verdict(False, "NamespaceTerminating", message)
        return _suspended(name) if member.spec.suspended else await self._access.grant(name)

    async def _leave(self, member: MemberCluster) -> None:
        name, finalizers = member.metadata.name, member.metadata.finalizers
        leaving = Verdict(False, "Leaving", "The member is leaving the fleet.")
        try:
            member = await self._write_status(member, leaving, self._config_maps.choose(member))
        except ApiError as error:
            if not has_code(error, HTTPStatus.NOT_FOUND):
                raise
        if names.FINALIZER not in finalizers:
            return
        await self._access.revoke(name)
        await self._inventory.forget(name)
        revoking = member.spec.deletion_policy != "Retain"
        await self._departures.record(name, revoking=revoking)
        if revoking:
            await self._enrolments.revoke(name)
            await self._invitations.withdraw(name)
            await self._config_maps.remove_default(name)
            await self._access.remove_namespace(name)
        others = [finalizer for finalizer in finalizers if finalizer != names.FINALIZER]
        await self._members.patch(member, {"metadata": {"finalizers": others}})

    async def _forget(self, name: str) -> None:
        self._access.forget(name)
        self._sessions.forget(name)
        if self._written.pop(name, None) is not None:
            await self._inventory.forget(name)

    async def _write_status(
        self, member: MemberCluster, access: Verdict, choice: Choice
    ) -> MemberCluster:
        name, old = member.metadata.name, member.status
        holder, problem = await self._enrolment(member, choice)
        if holder and not member.metadata.deletion_timestamp:
            await self._departures.note_return(name)
        if old.cluster_id and holder and holder.cluster_id != old.cluster_id:
            await self._inventory.forget(name, but=holder.cluster_id)
        facts = Facts(
            access=access,
            holder=holder,
            enrolment_problem=problem,
            choice=choice,
            contact=self._contact(name, choice),
            counts=await self._counts(member),
        )
        new = status_of(member, facts, datetime.now(UTC))
        if not self._is_due(name, old, new):
            return member
        member = await self._members.replace(replace(member, status=new), subresource="status")
        self._written[name] = time.monotonic()
        for flipped in flips(old.conditions, new.conditions):
            self.recorder.record(member, flipped)
        return member

    async def _counts(self, member: MemberCluster) -> dict[str, int]:
        """The last ones stand while the database fails, so that conditions are still written."""
        with contextlib.suppress(InventoryError):
            if self._inventory.is_up.is_set():
                return await self._inventory.counts(member.metadata.name)
        self.objects_changed(member.metadata.name)
        return member.status.figures.objects

    def _is_due(self, name: str, old: MemberStatus, new: MemberStatus) -> bool:
        written = self._written.setdefault(name, 0)
        if new == old:
            return False
        period = _FIGURES_SECONDS if replace(new, figures=old.figures) == old else _DETAILS_SECONDS
        if _gist(new) != _gist(old) or (wait := written + period - time.monotonic()) <= 0:
            return True
        self.queue.add_after(name, wait)
        return False

    async def _enrolment(self, member: MemberCluster, choice: Choice) -> tuple[Holder | None, str]:
        """The name's holder, with what its session has shown since; or what keeps it from one."""
        name = member.metadata.name
        try:
            holder = self._enrolments.get(name).holder
            if expires := await self._invitations.publish(member):
                self.queue.add_after(name, (expires - datetime.now(UTC)).total_seconds() + 0.1)
        except ConfigError as error:
            return None, sentence(str(error))

        session = self._sessions.get(name)
        if holder is None or session is None or session.key != holder.key:
            return holder, ""
        config, scope = choice.config, session.scope
        complete = config and scope is not None and session.committed >= KINDS.keys() & config.kinds
        # While the name's status is still its last holder's, the gate must first be seen to close.
        shown = member.status.cluster_id in ("", holder.cluster_id)
        saved_roots = session.state.roots if session.state else ()
        record = await self._enrolments.update_holder(
            name,
            holder.key,
            synced=holder.synced or bool(complete and shown),
            root=saved_roots[0][:64] if saved_roots else holder.root,
            expires=max(holder.expires, session.expires),
        )
        return record.holder, ""

    def _contact(self, name: str, choice: Choice) -> Connected | Absent:
        now, session = time.monotonic(), self._sessions.get(name)
        failing = self._sessions.keeps_failing(name)
        # One more attempt after many is no news, and must not cost two flips each time.
        if session is None or (failing and self._wait_until(name, session.settles_at, now)):
            absence = self._sessions.absence(name)
            settling = not failing and self._wait_until(name, absence.counts_from, now)
            return Absent(reason=absence.reason, message=absence.message, settling=settling)
        if session.state is None:  # Its first heartbeat is on the way, or the session will end.
            return Absent(reason="Connecting", message="The agent is connecting.", settling=True)
        reported = choice.config.kinds if choice.config else []
        if any(watch.kind == SERVICE_EXPORTS.id for watch in session.state.watches):
            reported.append(SERVICE_EXPORTS.id)
        kinds = tuple(map(session.kind_status, reported))
        syncing = any(kind.state is KindState.SYNCING for kind in kinds)
        return Connected(
            agent_version=session.agent_version,
            state=session.state,
            usage=session.usage,
            kinds=kinds,
            clock_skew=session.clock_skew,
            settling=syncing and self._wait_until(name, session.settles_at, now),
        )

    def _wait_until(self, name: str, deadline: float, now: float) -> bool:
        if now < deadline:
            self.queue.add_after(name, deadline - now)
        return now < deadline


def _gist(status: MemberStatus) -> object:
    """What is written at once."""
    conditions = [(c.type, c.status, c.observed_generation) for c in status.conditions]
    return conditions, status.cluster_id, status.config.revision


def _suspended(name: str) -> Verdict:
    return Verdict(False, "Suspended", f"It is suspended. Resume it with: muster resume {name}")


def _ungranted(member: MemberCluster, error: ApiError) -> Verdict:
    if member.spec.suspended:
        return _suspended(member.metadata.name)
    return Verdict(False, "GrantFailed", f"The hub cannot write the member's grant: {error}")
