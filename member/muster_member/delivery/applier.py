"""Brings one object to what its parcel says: applied, deleted or released.

Each write is conditional on the version that was judged, so nothing is written over an object that
has meanwhile been replaced or marked as custom.
"""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from http import HTTPStatus
from typing import Any

import msgspec
from msgspec.structs import replace

from muster_kube.client import ONLY_IF_ABSENT, Client
from muster_kube.errors import ApiError, KubeError, has_code
from muster_member.delivery.contests import Contest
from muster_member.delivery.ledger import Holding, Ledger
from muster_member.delivery.readiness import Outcome
from muster_member.delivery.sightings import (
    CUSTOM_ANNOTATION,
    FIELD_MANAGER,
    Place,
    Sighting,
    Sightings,
)
from muster_proto.delivery_pb2 import Parcel, Result
from muster_proto.kinds import PROTECTED_KINDS, split_key

_REPLACER = f"{FIELD_MANAGER}-repair"
# A new object cannot say whether it will have a Ready condition, so its controller gets this long.
_FIRST_STATUS_SECONDS = 5
_CUSTOM: Outcome = Result.CUSTOM, f"the member's admin has annotated it with {CUSTOM_ANNOTATION}"
_DELETING: Outcome = Result.DELETING, "waiting for it to go"
_RELEASED: Outcome = Result.LEFT_BEHIND, "it is no longer looked after"
_SPARED: Outcome = Result.LEFT_BEHIND, "only spec.pruneProtected deletes its kind"


@dataclass(frozen=True)
class Wanted:
    place: Place
    manifest: bytes
    status: bytes = b""
    """For a kind that has no controller but Muster."""

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.manifest + self.status).hexdigest()[:16]


@dataclass(frozen=True, kw_only=True)
class Applier:
    """For one pass over one ledger, whose holdings it updates."""

    client: Client
    sightings: Sightings
    ledger: Ledger
    parcel: Parcel
    handover_seconds: float
    """How long a delete waits, in case another parcel takes the object over."""
    if_foreign: str
    paused_by: Callable[[], str]
    again_in: Callable[[float], None]

    def if_intact(self, wanted: Wanted) -> Outcome | None:
        """Its outcome, if the watch shows that nothing has to be done."""
        held, cached = (
            self.ledger.holdings.get(wanted.place.id),
            self.sightings.cached(wanted.place),
        )
        intact = held and cached and _is_intact(held, wanted, cached)
        return self._hold(wanted, cached) if intact and cached else None

    async def keep(self, wanted: Wanted) -> Outcome:
        place, held = wanted.place, self.ledger.holdings.get(wanted.place.id)
        if outcome := self.if_intact(wanted):
            return outcome
        cached = self.sightings.cached(place)
        if (likely := self._likely_version(wanted, cached)) and not self.paused_by():
            try:
                return self._hold(wanted, await self._apply(wanted, likely))
            except ApiError as error:
                if error.code not in (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY):
                    raise

        seen, version = await self.sightings.live(place) or (None, ONLY_IF_ABSENT)
        if seen is None:
            self.ledger.seen.pop(place.id, None)
        if seen and held and _is_intact(held, wanted, seen):
            return self._hold(wanted, seen)
        if seen is None and held and held.finished and held.manifest == wanted.digest:
            return Result.READY, "it has completed, and been removed"
        if seen and (obstacle := self._obstacle(seen, held)):
            return obstacle
        if by := self.paused_by():
            if seen and seen.owner == self.parcel.name and not (held and held.uid == seen.uid):
                self._hold_unsure(place)
            return Result.PAUSED, f"it differs, and writes are paused by {by}"
        drifted = held is not None and held.manifest == wanted.digest
        contest = self.ledger.contests.setdefault(place.id, Contest()) if drifted else Contest()
        if wait := contest.wait(time.monotonic()):
            self.again_in(wait)
            rival = (seen.last_writer or "another writer") if seen else "whoever deletes it"
            return Result.CONTESTED, f"{rival} keeps undoing the repair, so repairs are slowed"
        try:
            applied = await self._apply(wanted, version)
        except ApiError as error:
            invalid = error.code == HTTPStatus.UNPROCESSABLE_ENTITY and "spec.ports[" in str(error)
            if not (seen and invalid and drifted and place.group_kind == "Service"):
                raise
            applied = await self._apply(wanted, await self._restore_ports(wanted, version))
        contest.repaired(time.monotonic())
        return self._hold(wanted, applied)

    async def keep_track_of(self, wanted: Wanted) -> Outcome:
        """`keep`, where only the ledger could find an object whose creation went unanswered."""
        try:
            return await self.keep(wanted)
        except KubeError as error:
            if error.transient and not has_code(error, HTTPStatus.CONFLICT):
                self._hold_unsure(wanted.place)
            raise

    async def let_go(self, held: Holding, *, wanted_elsewhere: bool) -> Outcome | None:
        """For what the parcel no longer has. `None` means that it no longer exists."""
        place, prune = held.place, self.parcel.prune
        ordered = prune.everything or (held.revision in prune.revisions and not held.released)
        spared = place.group_kind in PROTECTED_KINDS and not prune.protected
        if not ordered or spared or wanted_elsewhere:
            return await self._release(held, _SPARED if spared else _RELEASED)

        seen, version = await self.sightings.live(place) or (None, "")
        if seen is None or not self._still_holds(held, seen):
            self.ledger.drop(place.id)
            return None
        if seen.is_custom:
            self.ledger.holdings[place.id] = replace(held, released=True)
            return Result.LEFT_BEHIND, _CUSTOM[1]
        if by := self.paused_by():
            return Result.PAUSED, f"it is to be deleted, and writes are paused by {by}"
        if (early := self.ledger.arrived + self.handover_seconds - time.monotonic()) > 0:
            self.again_in(early)
            return _DELETING
        if not seen.is_deleting:
            only = {"uid": seen.uid, "resourceVersion": version}
            options = {"preconditions": only, "propagationPolicy": "Background"}
            await self.client.request("DELETE", place.path, body=options)
        self.again_in(2 if seen.is_deleting else 0)
        return _DELETING

    async def _release(self, held: Holding, outcome: Outcome) -> Outcome | None:
        """It cannot fail, or a later order to prune would find the object still held."""
        place = held.place
        self.ledger.holdings[place.id] = replace(held, released=True)
        if (cached := self.sightings.cached(place)) and self._still_holds(held, cached):
            return outcome
        try:
            seen, _ = await self.sightings.live(place) or (None, "")
        except KubeError:  # As when the grant has been withdrawn.
            return outcome
        if seen and self._still_holds(held, seen):
            return outcome
        self.ledger.drop(place.id)
        return None

    def _likely_version(self, wanted: Wanted, cached: Sighting | None) -> str:
        """One to write at without reading first: it is new, or as the last write left it."""
        held = self.ledger.holdings.get(wanted.place.id)
        if held is None:
            return "" if cached else ONLY_IF_ABSENT
        is_update = held.manifest != wanted.digest
        return self.ledger.versions.pop(wanted.place.id, "") if is_update else ""

    def _still_holds(self, held: Holding, seen: Sighting) -> bool:
        """Not if the object has been replaced, or another parcel has applied it since."""
        if held.unsure and seen.owner == self.parcel.name:
            return True
        return seen.uid == held.uid and seen.owner in ("", self.parcel.name)

    def _obstacle(self, seen: Sighting, held: Holding | None) -> Outcome | None:
        ours = seen.owner or (held is not None and held.uid == seen.uid)
        if seen.is_custom:
            return _CUSTOM
        if not (ours or self.parcel.adopt):
            return Result.CONFLICT, f"it exists and is not Muster's. {self.if_foreign}"
        if seen.is_deleting:
            self.again_in(2)
            return Result.PROGRESSING, "waiting for its deletion to finish"
        return None

    async def _apply(self, wanted: Wanted, version: str) -> Sighting:
        place, manifest = wanted.place, msgspec.json.decode(wanted.manifest)
        meta: dict[str, Any] = manifest["metadata"]
        meta.pop("namespace", None)
        meta |= {"namespace": place.namespace} if place.namespace else {}
        ours = {self.sightings.label: split_key(self.parcel.name)[1]}
        meta["labels"] = (meta.get("labels") or {}) | ours
        meta["resourceVersion"] = version
        self.sightings.expect(self.parcel.name, place)
        apply = partial(self.client.apply, manager=FIELD_MANAGER, resource=place.resource)
        seen, version = self.sightings.read(place, await apply(manifest))
        if wanted.status:
            meta = {"name": place.name, "namespace": place.namespace, "resourceVersion": version}
            head = {"apiVersion": place.api_version, "kind": place.kind, "metadata": meta}
            body = await apply(head | {"status": msgspec.Raw(wanted.status)}, subresource="status")
            seen, version = self.sightings.read(place, body)
        self.ledger.versions[place.id] = version
        return seen

    async def _restore_ports(self, wanted: Wanted, version: str) -> str:
        """A renumbered port is its editor's, and an apply only adds ours beside it."""

        async def patch(meta: dict[str, Any], **rest: object) -> Any:
            body = await self.client.request(
                "PATCH",
                wanted.place.path,
                params={"fieldManager": _REPLACER},
                body={"metadata": meta, **rest},
                content_type="application/merge-patch+json",
            )
            return msgspec.json.decode(body)["metadata"]

        ours = msgspec.json.decode(wanted.manifest)["spec"]["ports"]
        live = msgspec.json.decode(await self.client.request("GET", wanted.place.path))
        names = {port.get("name") for port in ours}
        others = [port for port in live["spec"]["ports"] if port.get("name") not in names]
        meta = await patch({"resourceVersion": version}, spec={"ports": ours + others})
        # While the patch has a share in the entries, no later apply could remove them.
        managers = [each for each in meta["managedFields"] if each["manager"] != _REPLACER]
        meta = await patch({"resourceVersion": meta["resourceVersion"], "managedFields": managers})
        return str(meta["resourceVersion"])

    def _hold(self, wanted: Wanted, seen: Sighting) -> Outcome:
        self.ledger.seen[wanted.place.id] = seen
        self.ledger.holdings[wanted.place.id] = Holding(
            place=wanted.place,
            uid=seen.uid,
            revision=self.parcel.revision,
            manifest=wanted.digest,
            fields=seen.fields,
            finished=wanted.place.group_kind == "Job.batch" and seen.state == Result.READY,
            generation=self._applied_generation(wanted, seen),
        )
        if failure := self.sightings.failure(wanted.place):
            return Result.FAILED, f"it is applied, but cannot be watched for drift: {failure}"
        if wanted.place.has_status and seen.silent_since and seen.state == Result.READY:
            age = time.time() - seen.silent_since.timestamp()
            if abs(age) < _FIRST_STATUS_SECONDS:
                self.again_in(_FIRST_STATUS_SECONDS - age)
                return Result.PROGRESSING, "waiting for its first status"
        return Result.State.ValueType(seen.state), seen.message

    def _hold_unsure(self, place: Place) -> None:
        held = self.ledger.holdings.get(place.id) or Holding(
            place=place, uid="", revision=self.parcel.revision, manifest="", fields="", generation=0
        )
        self.ledger.holdings[place.id] = replace(held, unsure=True)

    def _applied_generation(self, wanted: Wanted, seen: Sighting) -> int:
        """Later ones, as from an autoscaler, are not worth a write of the ledger."""
        held = self.ledger.holdings.get(wanted.place.id)
        same = held and (held.uid, held.manifest) == (seen.uid, wanted.digest)
        return held.generation if held and same else seen.generation


def _is_intact(held: Holding, wanted: Wanted, seen: Sighting) -> bool:
    same = (held.uid, held.manifest, held.fields) == (seen.uid, wanted.digest, seen.fields)
    # An older generation is the watch lagging behind the last apply, and may look ready wrongly.
    return same and seen.generation >= held.generation and not (seen.is_custom or seen.is_deleting)
