"""The agent's view of its cluster: one informer for each kind, run as the agent config says."""

import asyncio
import ipaddress
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

import structlog

from muster_kube import logs
from muster_kube.client import Client
from muster_kube.errors import KubeError
from muster_kube.retry import patiently
from muster_kube.watch import (
    CidrHandler,
    Event,
    Informer,
    InitialListComplete,
    Phase,
    Selection,
    Timing,
    protobuf_source,
)
from muster_proto import link_pb2 as link
from muster_proto.kinds import KINDS, NODES, SERVICE_CIDRS
from muster_proto.limits import DEFAULT_HEARTBEAT_SECONDS, MAX_CIDRS, OBJECTS_PER_KIND

log = structlog.get_logger()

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
        # Nothing is watched until the hub has said what to watch.
        self.informers: dict[str, Informer[Any]] = {
            name: Informer(client, protobuf_source(kind), None, on_state=self.announce)
            for name, kind in KINDS.items()
        }
        for name, informer in self.informers.items():
            informer.subscribe(partial(self._object_changed, name))
        for name in (NODES.plural, SERVICE_CIDRS.plural):
            self.informers[name].subscribe(CidrHandler(self._cidr_setter(name)))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for name, informer in self.informers.items():
                tasks.create_task(informer.run(), name=name)
            tasks.create_task(self._probe(), name="probe")

    def configure(self, config: link.AgentConfig) -> None:
        self.config = config
        logs.set_level(config.log_level)
        log.info("applying the agent config", revision=config.revision)
        ignored = frozenset(config.ignored_namespaces)
        selections: dict[str, Selection[Any]] = {
            watch.kind: Selection(
                labels=watch.label_selector,
                fields=watch.field_selector,
                ignored_namespaces=ignored if KINDS[watch.kind].namespaced else frozenset(),
            )
            for watch in config.watches
            if watch.kind in KINDS
        }
        timing = Timing(relist_seconds=config.relist_seconds)
        for name, informer in self.informers.items():
            informer.select(selections.get(name), timing=timing)

    @property
    def heartbeat_seconds(self) -> float:
        return self.config.heartbeat_seconds if self.config else DEFAULT_HEARTBEAT_SECONDS

    @property
    def kinds(self) -> list[str]:
        """The configured kinds. A newer hub may name some that this agent does not know."""
        return [w.kind for w in (self.config.watches if self.config else ()) if w.kind in KINDS]

    def objects(self, kind: str) -> Mapping[str, bytes]:
        return self.informers[kind].encoded

    def is_reportable(self, kind: str) -> bool:
        return self.informers[kind].is_listed and len(self.objects(kind)) <= OBJECTS_PER_KIND

    def state(self) -> link.MemberState:
        return link.MemberState(
            config_revision=self.config.revision if self.config else "",
            api_server_error=self._api_server_error,
            kubernetes_version=self._version,
            watches=[self._watch_state(w.kind) for w in self.config.watches] if self.config else [],
            pod_cidrs=self._cidrs.get(NODES.plural),
            service_cidrs=self._cidrs.get(SERVICE_CIDRS.plural),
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
        if self.listener and not isinstance(event, InitialListComplete):
            self.listener.object_changed(kind, event.key)

    def announce(self) -> None:
        """Has the listener look at the state again."""
        if self.listener:
            self.listener.state_changed()


def _merged(cidrs: list[str]) -> list[str]:
    """Joins adjacent ranges, which turns thousands of node ranges into a few."""
    networks = [ipaddress.ip_network(cidr, strict=False) for cidr in cidrs]
    v4 = ipaddress.collapse_addresses(n for n in networks if isinstance(n, ipaddress.IPv4Network))
    v6 = ipaddress.collapse_addresses(n for n in networks if isinstance(n, ipaddress.IPv6Network))
    return [str(network) for network in (*v4, *v6)]
