"""The agent's view of its cluster: one informer for each kind, run as the agent config says."""

import asyncio
import contextlib
import ipaddress
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

import structlog

from muster_kube.client import Client
from muster_kube.daemon import logs
from muster_kube.errors import KubeError
from muster_kube.retry import patiently
from muster_kube.watch import (
    CidrHandler,
    Event,
    Informer,
    InitialListComplete,
    Phase,
    Selection,
    Source,
    Timing,
    protobuf_source,
)
from muster_member.others import ExportSource, OtherSource
from muster_member.usage import Tally
from muster_proto import link_pb2 as link
from muster_proto.kinds import (
    DECLARED,
    KINDS,
    NAMESPACES,
    NODES,
    PODS,
    SERVICE_CIDRS,
    SERVICE_EXPORTS,
    kind_of,
)
from muster_proto.limits import DEFAULT_HEARTBEAT_SECONDS, MAX_CIDRS, OBJECTS_PER_KIND
from muster_proto.names_pb2 import Names

log = structlog.get_logger()

_COUNTED = (NODES.id, PODS.id)
_RECOUNT_SECONDS = 1
_UNNAMESPACED = {name for name, kind in KINDS.items() if not kind.namespaced}
_PHASES = {
    Phase.SYNCING: link.WatchState.SYNCING,
    Phase.CURRENT: link.WatchState.CURRENT,
    Phase.FAILING: link.WatchState.FAILING,
    Phase.NOT_SERVED: link.WatchState.NOT_SERVED,
}


class Listener(Protocol):
    def object_changed(self, kind: str, key: str) -> None: ...
    def state_changed(self) -> None: ...


class Watchers:
    """They outlive sessions, so losing the hub costs the member's API server nothing."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._version = ""
        self._api_server_error = ""
        self._cidrs: dict[str, list[str]] = {}
        self.config: link.AgentConfig | None = None
        self.listener: Listener | None = None
        self.usage = link.Usage()
        self._tally = Tally()
        self._recount: asyncio.TimerHandle | None = None
        self._tasks = asyncio.TaskGroup()
        self._others: dict[str, tuple[OtherSource, asyncio.Task[None]]] = {}
        self.informers: dict[str, Informer[Any]] = {}
        for name, kind in KINDS.items():
            self._add(name, protobuf_source(kind))
        self._add(SERVICE_EXPORTS.id, ExportSource())
        self.reports_exports = False
        self.on_view: Callable[[], None] = lambda: None
        """The config has changed, or the state of a watch."""
        for name in (NODES.id, SERVICE_CIDRS.id):
            self.informers[name].subscribe(CidrHandler(self._cidr_setter(name)))
        self.informers[NODES.id].subscribe(self._tally.nodes)
        self.informers[PODS.id].subscribe(self._tally.pods)

    async def run(self) -> None:
        async with self._tasks:
            for name in DECLARED:
                self._tasks.create_task(self.informers[name].run(), name=name)
            self._tasks.create_task(self._probe(), name="probe")

    def configure(self, config: link.AgentConfig) -> None:
        self.config = config
        logs.set_level(config.log_level)
        log.info("applying the agent config", revision=config.revision)
        self._select(config)

    def report_exports(self, enabled: bool) -> None:
        self.reports_exports = enabled
        if self.config:
            self._select(self.config)

    @property
    def _watches(self) -> list[link.AgentConfig.Watch]:
        exports = [link.AgentConfig.Watch(kind=SERVICE_EXPORTS.id)] * self.reports_exports
        return [*self.config.watches, *exports] if self.config else []

    def _select(self, config: link.AgentConfig) -> None:
        selections = {watch.kind: _selection(watch, config) for watch in self._watches}
        for name in self._others.keys() - selections.keys():
            self._others.pop(name)[1].cancel()
            del self.informers[name]
        for name in selections.keys() - self.informers.keys():
            # The hub has checked this. But it is the member's word that Secrets are never read.
            with contextlib.suppress(ValueError):
                source = OtherSource(kind_of(name))
                self._others[name] = source, self._tasks.create_task(self._add(name, source).run())
        timing = Timing(relist_seconds=config.relist_seconds)
        for name, informer in self.informers.items():
            informer.select(selections.get(name), timing=timing)
        self.on_view()

    def names(self, kind: str) -> Names | None:
        return self._others[kind][0].names if kind in self._others else None

    def _add(self, name: str, source: Source[Any]) -> Informer[Any]:
        """It watches nothing until the hub has said what to watch."""
        informer = Informer(self._client, source, None, on_state=partial(self._entered, name))
        informer.subscribe(partial(self._object_changed, name))
        self.informers[name] = informer
        return informer

    def _entered(self, kind: str) -> None:
        if kind in _COUNTED:
            self._count()
        self.on_view()
        self.announce()

    def _count(self) -> None:
        self._recount, config = None, self.config
        if not (config and all(self.informers[kind].is_listed for kind in _COUNTED)):
            self.usage = link.Usage()
            return
        watches = (watch for watch in config.watches if watch.kind in _COUNTED)
        narrowed = any(watch.label_selector or watch.field_selector for watch in watches)
        usage = self._tally.usage(partial=narrowed or bool(config.ignored_namespaces))
        if usage != self.usage:
            self.usage = usage
            self.announce()

    @property
    def heartbeat_seconds(self) -> float:
        return self.config.heartbeat_seconds if self.config else DEFAULT_HEARTBEAT_SECONDS

    @property
    def kinds(self) -> list[str]:
        """The configured kinds. A newer hub may name some that this agent does not know."""
        return [watch.kind for watch in self._watches if watch.kind in self.informers]

    def objects(self, kind: str) -> Mapping[str, bytes]:
        return self.informers[kind].encoded

    def is_reportable(self, kind: str) -> bool:
        return self.informers[kind].is_listed and len(self.objects(kind)) <= OBJECTS_PER_KIND

    def state(self) -> link.MemberState:
        return link.MemberState(
            config_revision=self.config.revision if self.config else "",
            api_server_error=self._api_server_error,
            kubernetes_version=self._version,
            watches=[self._watch_state(watch.kind) for watch in self._watches],
            pod_cidrs=self._cidrs.get(NODES.id),
            service_cidrs=self._cidrs.get(SERVICE_CIDRS.id),
        )

    def _watch_state(self, kind: str) -> link.WatchState:
        if kind not in self.informers:
            error = "this agent does not know the kind. Upgrade it with: muster member upgrade"
        elif len(self.objects(kind)) > OBJECTS_PER_KIND:
            error = f"there are over {OBJECTS_PER_KIND} objects. Narrow them in the agent config"
        else:
            state = self.informers[kind].state
            return link.WatchState(kind=kind, phase=_PHASES[state.phase], error=state.error[:512])
        return link.WatchState(kind=kind, phase=link.WatchState.FAILING, error=error)

    async def _probe(self) -> None:
        """A quiet watch and a dead one look alike, so the API server is asked directly."""
        while True:
            period = self.heartbeat_seconds
            ask = partial(self._client.version, timeout=max(period, DEFAULT_HEARTBEAT_SECONDS))
            try:
                self._version, self._api_server_error = await patiently(ask, seconds=2), ""
            except KubeError as error:
                self._api_server_error = str(error)[:512]
            self.announce()
            await asyncio.sleep(min(period, DEFAULT_HEARTBEAT_SECONDS))

    def _cidr_setter(self, kind: str) -> Callable[[list[str]], None]:
        def set_cidrs(cidrs: list[str]) -> None:
            self._cidrs[kind] = _merged(cidrs)[:MAX_CIDRS]
            self.announce()

        return set_cidrs

    def _object_changed(self, kind: str, event: Event[Any]) -> None:
        if kind in _COUNTED and self._recount is None:
            self._recount = asyncio.get_running_loop().call_later(_RECOUNT_SECONDS, self._count)
        if self.listener and not isinstance(event, InitialListComplete):
            self.listener.object_changed(kind, event.key)

    def announce(self) -> None:
        """Has the listener look at the state again."""
        if self.listener:
            self.listener.state_changed()


def _selection(watch: link.AgentConfig.Watch, config: link.AgentConfig) -> Selection[Any]:
    fields, ignored = [watch.field_selector], config.ignored_namespaces
    if watch.kind == NAMESPACES.id:
        fields += (f"metadata.name!={namespace}" for namespace in ignored)
    return Selection(
        labels=watch.label_selector,
        fields=",".join(filter(None, fields)),
        ignored_namespaces=frozenset(() if watch.kind in _UNNAMESPACED else ignored),
    )


def _merged(cidrs: list[str]) -> list[str]:
    """Joins adjacent ranges, which turns thousands of node ranges into a few."""
    networks = [ipaddress.ip_network(cidr, strict=False) for cidr in cidrs]
    v4 = ipaddress.collapse_addresses(n for n in networks if isinstance(n, ipaddress.IPv4Network))
    v6 = ipaddress.collapse_addresses(n for n in networks if isinstance(n, ipaddress.IPv6Network))
    return [str(network) for network in (*v4, *v6)]
