"""A session as its replica writes it down for the others."""

import time
from datetime import datetime
from typing import Self

import msgspec
from grpc import StatusCode

from muster_hub.link.presence import Presence
from muster_hub.link.session import Session
from muster_hub.refusal import Refusal
from muster_proto.link_pb2 import MemberState, Usage
from muster_proto.services import is_service


class Notice(msgspec.Struct, frozen=True, kw_only=True):
    """Replicas of two versions meet in an upgrade, so a new field needs a default."""

    replica: str
    session: str
    agent_version: str
    key: str
    expires: datetime
    is_configured: bool
    state: bytes | None
    usage: bytes
    clock_skew: int
    scope: frozenset[str] | None
    committed: set[str]
    settles_in: float
    inherited: frozenset[str]
    is_delivering: bool
    unanswered: dict[str, str]
    ended: tuple[str, str] | None

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return msgspec.msgpack.decode(data, type=cls)

    @property
    def refusal(self) -> Refusal | None:
        return Refusal(StatusCode[self.ended[0]], self.ended[1]) if self.ended else None

    def presence(self, member: str) -> Presence:
        return Presence(
            id=self.session,
            member=member,
            agent_version=self.agent_version,
            key=self.key,
            expires=self.expires,
            is_configured=self.is_configured,
            state=None if self.state is None else MemberState.FromString(self.state),
            usage=Usage.FromString(self.usage),
            clock_skew=self.clock_skew,
            scope=self.scope,
            committed=self.committed,
            settles_at=time.monotonic() + self.settles_in,
            inherited=self.inherited,
            is_delivering=self.is_delivering,
            unanswered=self.unanswered,
        )


def encode(session: Session, replica: str) -> bytes:
    why = session.ended.result() if session.ended.done() else None
    notice = Notice(
        replica=replica,
        session=session.id,
        agent_version=session.agent_version,
        key=session.key,
        expires=session.expires,
        is_configured=session.is_configured,
        state=None if session.state is None else session.state.SerializeToString(),
        usage=session.usage.SerializeToString(),
        clock_skew=session.clock_skew,
        scope=session.scope,
        committed=session.committed,
        settles_in=session.settles_at - time.monotonic(),
        inherited=session.inherited,
        is_delivering=session.is_delivering,
        unanswered={name: id for name, id in session.unanswered.items() if not is_service(name)},
        ended=(why.code.name, str(why)) if why else None,
    )
    return msgspec.msgpack.encode(notice)
