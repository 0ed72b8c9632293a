"""Writes the conditions of this cluster's ServiceExports.

Only the agent can tell a Service that is absent from one that its config hides, so Valid is its
own verdict. Ready and Conflict follow the import that the hub sends back.
"""

import asyncio
import time
from datetime import UTC, datetime

from msgspec.structs import replace

from muster_kube.cache import Cache
from muster_kube.conditions import Verdict, find, is_true, set_conditions
from muster_kube.models import Service as AnyService
from muster_kube.queue import WorkQueue
from muster_kube.resource import Object
from muster_kube.watch import Event, InitialListComplete, Selection
from muster_member.delivery.desk import Desk
from muster_member.services.api import SLICE, ExportStatus, ServiceExport
from muster_member.services.imports import Imports
from muster_member.watchers import Watchers
from muster_proto import objects_pb2 as objects
from muster_proto.kinds import ENDPOINT_SLICES, SERVICES, key_of, split_key
from muster_proto.link_pb2 import AgentConfig
from muster_proto.services import HIDDEN, SERVICE_NAME_LABEL, why_not_exportable
from muster_proto.services_pb2 import Service

# The hub nearly always answers sooner, and then one write does for all three conditions.
_PATIENCE_SECONDS = 3
# No watch tells of what a selector hides.
_HIDDEN_SECONDS = 10
_VALID = Verdict(True, "Valid", "The Service can be exported.")
_NO_CONFLICT = Verdict(False, "NoConflicts", "No other export of the service differs.")


class _Slice(Object, frozen=True):
    resource = SLICE


class Exports:
    def __init__(self, desk: Desk, watchers: Watchers, imports: Imports) -> None:
        self._desk = desk
        self._watchers = watchers
        self._imports = imports
        self._exports = Cache(desk.client, ServiceExport, Selection())
        self._queue = WorkQueue("exports", self._reconcile)
        self._waiting: dict[str, float] = {}
        self._exports.on_change(lambda meta: self._queue.add(key_of(meta.namespace, meta.name)))
        imports.on_parcel = self._add

    async def run(self) -> None:
        unsubscribe = self._watchers.informers[SERVICES.id].subscribe(self._service_changed)
        self._desk.on_change.append(self._add_all)
        self._watchers.on_view = self._add_all
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._exports.informer.run(), name="exports")
                await self._queue.run()
        finally:
            unsubscribe()
            self._desk.on_change.remove(self._add_all)
            self._watchers.on_view = lambda: None

    def _service_changed(self, event: Event[objects.Service]) -> None:
        if not isinstance(event, InitialListComplete):
            self._add(event.key)

    def _add(self, key: str) -> None:
        if key in self._exports.informer.encoded:
            self._queue.add(key)

    def _add_all(self) -> None:
        for key in self._exports.informer.encoded:
            self._queue.add(key)

    async def _reconcile(self, key: str) -> None:
        export, config = self._exports.get(key), self._watchers.config
        if export is None or self._desk.paused_by_admin:
            self._waiting.pop(key, None)
            return
        valid = await self._validity(key, config) if config else None
        old = export.status.conditions
        if valid is None and self._desk.refusal and (known := find(old, "Valid")):
            valid = Verdict.of(known)
        if valid is None or (verdicts := self._verdicts(key, export, valid)) is None:
            return
        self._waiting.pop(key, None)
        generation, now = export.metadata.generation, datetime.now(UTC)
        ours = set_conditions(old, {"Valid": valid} | verdicts, generation=generation, now=now)
        new = (*ours, *(each for each in old if not find(ours, each.type)))
        if set(new) != set(old):
            updated = replace(export, status=ExportStatus(conditions=new))
            await self._exports.replace(updated, subresource="status")

    def _verdicts(
        self, key: str, export: ServiceExport, valid: Verdict
    ) -> dict[str, Verdict] | None:
        """`None` leaves the conditions as they are."""
        if not valid.holds:
            return {"Ready": Verdict(False, "Failed", valid.message), "Conflict": _NO_CONFLICT}
        if refusal := self._desk.refusal:
            return _pending(f"It is not exported, because {refusal}")
        service, old = self._imports.service(key), export.status.conditions
        ours = Service.Export(member=self._desk.member or "", uid=export.metadata.uid)
        if service is not None and ours in service.exports:
            return _exported(service)
        if service is None and is_true(old, "Ready"):
            return None  # The agent or the hub has restarted, which is no news.
        wait = (
            self._waiting.setdefault(key, time.monotonic()) + _PATIENCE_SECONDS - time.monotonic()
        )
        before = find(old, "Valid")
        if wait > 0 and not (before and before.reason == HIDDEN):  # The hub goes by that reason.
            self._queue.add_after(key, wait)
            return None
        return _pending("Waiting for the hub. See how the agent stands with: muster check")

    async def _validity(self, key: str, config: AgentConfig) -> Verdict | None:
        """`None` while the watches have yet to tell."""
        namespace, name = split_key(key)
        watches = {watch.kind: watch for watch in config.watches}
        if namespace in config.ignored_namespaces:
            return _hidden(f"ignoredNamespaces has {namespace}")
        if missing := [kind.id for kind in (SERVICES, ENDPOINT_SLICES) if kind.id not in watches]:
            return _hidden(f"kinds lacks {' and '.join(missing)}")
        services, slices = watches[SERVICES.id], watches[ENDPOINT_SLICES.id]
        informer = self._watchers.informers[SERVICES.id]
        if not informer.is_listed:
            return None
        service = informer.get(name, namespace)
        if _narrows(slices) or (_narrows(services) and service is None):
            self._queue.add_after(key, _HIDDEN_SECONDS)
        if service is None:
            if await self._desk.client.get(AnyService, name, namespace) is None:
                return Verdict(False, "NoService", f"There is no Service {name} beside it.")
            return _hidden("selectors.services leaves it out") if _narrows(services) else None
        if why := why_not_exportable(service):
            return Verdict(False, "InvalidServiceType", why)
        if _narrows(slices) and await self._hides_slices(key, slices):
            return _hidden("selectors.endpointslices leaves out its endpoints")
        return _VALID

    async def _hides_slices(self, key: str, watch: AgentConfig.Watch) -> bool:
        namespace, name = split_key(key)
        client, own = self._desk.client, f"{SERVICE_NAME_LABEL}={name}"
        if not await client.list(_Slice, namespace, labels=own):
            return False
        labels = ",".join(filter(None, (own, watch.label_selector)))
        return not await client.list(_Slice, namespace, labels=labels, fields=watch.field_selector)


def _narrows(watch: AgentConfig.Watch) -> bool:
    return bool(watch.label_selector or watch.field_selector)


def _hidden(why: str) -> Verdict:
    return Verdict(False, HIDDEN, f"The agent config keeps the Service from the hub: {why}.")


def _pending(message: str) -> dict[str, Verdict]:
    return {"Ready": Verdict(False, "Pending", message), "Conflict": _NO_CONFLICT}


def _exported(service: Service) -> dict[str, Verdict]:
    ready = Verdict(True, "Exported", f"The service is exported. {service.warning}".strip())
    conflict = Verdict(True, service.conflict_reason, service.conflict_message)
    return {"Ready": ready, "Conflict": conflict if conflict.reason else _NO_CONFLICT}
