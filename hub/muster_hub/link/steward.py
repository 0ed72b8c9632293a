"""Keeps this replica's sessions in step with their MemberClusters: directs them, or ends them."""

from grpc import StatusCode

from muster_hub.api import ConditionType, MemberCluster
from muster_hub.caches import Caches
from muster_hub.config.config_maps import ConfigMaps
from muster_hub.identity.trust import Trust
from muster_hub.link.gate import Gate
from muster_hub.link.sessions import Sessions
from muster_hub.refusal import Refusal
from muster_kube.conditions import is_true
from muster_kube.errors import ConfigError
from muster_kube.queue import WorkQueue
from muster_proto import link_pb2 as link

_REVIEW_SECONDS = 5.0


class Steward:
    def __init__(
        self,
        caches: Caches,
        config_maps: ConfigMaps,
        *,
        trust: Trust,
        gate: Gate,
        sessions: Sessions,
    ) -> None:
        self._config_maps = config_maps
        self._trust = trust
        self._gate = gate
        self._sessions = sessions
        self.queue = WorkQueue("sessions", self._reconcile)
        caches.on_member(self._notice, on_all=self.reconcile_all)

    def directions(self, member: MemberCluster) -> link.Directions:
        config = self._config_maps.choose(member).config
        return link.Directions(
            config=config.message if config else None,
            ready_to_join=is_true(member.status.conditions, ConditionType.READY_TO_JOIN),
            addresses=self._trust.addresses,
        )

    def reconcile_all(self) -> None:
        for session in self._sessions:
            self.queue.add(session.member)

    def _notice(self, name: str) -> None:
        if self._sessions.here(name):
            self.queue.add(name)

    async def _reconcile(self, name: str) -> None:
        if (session := self._sessions.here(name)) is None:
            return
        try:
            self._gate.check(session.issued, session.hello)
            member, config = self._gate.member(name), session.directions.config
            if session.direct(self.directions(member)):
                session.send(link.FromHub(directions=session.directions))
                if config != session.directions.config:
                    self._sessions.changed(name)
            if not is_true(member.status.conditions, ConditionType.ACCESS_GRANTED):
                self.queue.add_after(name, _REVIEW_SECONDS)
                await self._gate.authorise(name)
        except Refusal as refusal:
            session.end(refusal)
        except ConfigError as error:
            session.end(Refusal(StatusCode.UNAVAILABLE, str(error)))
