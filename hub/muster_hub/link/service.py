"""The gRPC service that member agents call."""

import asyncio
import contextlib
import math
import re
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NoReturn, TypeAlias

import grpc
import structlog
from cryptography.exceptions import UnsupportedAlgorithm
from grpc import StatusCode

from muster_hub.api import MemberCluster
from muster_hub.identity.callers import caller, check_unexpired
from muster_hub.identity.enrolments import Enrolments
from muster_hub.identity.record import Holder
from muster_hub.identity.trust import Trust
from muster_hub.link.courier import Courier
from muster_hub.link.data import Receiver
from muster_hub.link.gate import Gate
from muster_hub.link.pace import Paces
from muster_hub.link.session import Session
from muster_hub.link.sessions import Sessions
from muster_hub.refusal import REFUSABLE, Refusal, answering, refusal_for
from muster_proto import link_pb2 as link
from muster_proto.certificates import Issued, Request, Role
from muster_proto.delivery_pb2 import Parcel, Receipts
from muster_proto.limits import CONTROL_BYTES, SESSION_METADATA

Control: TypeAlias = grpc.aio.ServicerContext[link.FromMember, link.FromHub]

log = structlog.get_logger()

_HELLO_SECONDS = 10
_PACED_KEYS = 10_000
_CLUSTER_ID = re.compile(r"[0-9A-Za-z-]{1,64}")


class LinkService:
    def __init__(
        self,
        *,
        trust: Trust,
        enrolments: Enrolments,
        gate: Gate,
        sessions: Sessions,
        receiver: Receiver,
        courier: Courier,
        directions: Callable[[MemberCluster], link.Directions],
        claim: Callable[[Session], None],
    ) -> None:
        self._trust = trust
        self._enrolments = enrolments
        self._gate = gate
        self._sessions = sessions
        self._receiver = receiver
        self._courier = courier
        self._directions = directions
        self._claim = claim
        # By key, so that a revoked certificate cannot use up the calls of the name's holder.
        self._paces: Callable[[str], Paces] = lru_cache(_PACED_KEYS)(lambda _: Paces())

    async def Enrol(
        self, request: link.EnrolRequest, context: grpc.aio.ServicerContext[Any, Any]
    ) -> link.Certificate:
        async with answering(context):
            invitation = self._caller(context, Role.INVITATION)
            member = invitation.claim.subject
            try:
                key = Request.read(request.signing_request).key
                if not _CLUSTER_ID.fullmatch(request.cluster_id):
                    raise ValueError("it names no cluster")
            except (ValueError, UnsupportedAlgorithm) as error:
                message = f"the request is not valid: {error}"
                raise Refusal(StatusCode.INVALID_ARGUMENT, message) from error
            answer = self._trust.certify_member(member, key)
            issued = Issued.read(answer.certificate)
            applicant = Holder(
                cluster_id=request.cluster_id,
                key=issued.key,
                invitation=invitation.key,
                root=self._trust.authority.id,
                expires=issued.not_after,
            )
            await self._enrolments.enrol(member, applicant)
            log.info("member enrolled", member=member, cluster_id=request.cluster_id)
            return answer
        return link.Certificate()

    async def Control(self, messages: AsyncIterator[link.FromMember], context: Control) -> None:
        async with answering(context):
            issued = self._caller(context, Role.MEMBER)
            messages = aiter(messages)
            hello = (await _next(messages, within=_HELLO_SECONDS)).hello
            await self._gate.admit(issued, hello)
            # Or a cancelled first write has gRPC send this twice, and lose the status.
            await context.send_initial_metadata(())
            credit = self._receiver.credits.first(len(self._sessions))
            session = Session(issued, hello, credit=credit)
            session.direct(self._directions(self._gate.member(session.member)))
            welcome = link.Welcome(
                session=session.id, directions=session.directions, credit=session.credit
            )
            session.send(link.FromHub(welcome=welcome))
            self._sessions.open(session)
            self._claim(session)
            log.info("member connected", member=session.member)
            try:
                await _serve(session, self._listen(session, messages), _talk(session, context))
            finally:
                self._sessions.close(session)
                log.info("member disconnected", member=session.member, why=session.ended.result())

    async def Data(
        self, reports: AsyncIterator[link.Report], context: grpc.aio.ServicerContext[Any, Any]
    ) -> link.Closed:
        async with answering(context):
            session = self._join(context, "data")
            await context.send_initial_metadata(())
            paces = self._paces(session.issued.key)
            await _serve(session, self._receiver.run(session, reports, paces))
        # To return would send a message too, and gRPC logs a traceback if the agent has gone.
        with contextlib.suppress(grpc.aio.InternalError):
            await context.abort(context.code(), context.details())
        return link.Closed()

    async def Deliver(
        self, receipts: AsyncIterator[Receipts], context: grpc.aio.ServicerContext[Receipts, Parcel]
    ) -> None:
        async with answering(context):
            session = self._join(context, "delivery")
            await context.send_initial_metadata(())
            pace = self._paces(session.issued.key).reports
            await _serve(session, self._courier.serve(session, receipts, context.write, pace))

    def _join(self, context: grpc.aio.ServicerContext[Any, Any], stream: str) -> Session:
        """The session that a further stream belongs to. It has one of each."""
        issued = self._caller(context, Role.MEMBER)
        session = self._sessions.here(issued.claim.subject)
        metadata = tuple(context.invocation_metadata() or ())
        if (
            session is None
            or stream in session.streams
            or session.issued.key != issued.key
            or (SESSION_METADATA, session.id) not in metadata
        ):
            raise Refusal(StatusCode.ABORTED, "this is not the member's newest session")
        session.streams.add(stream)
        return session

    def _caller(self, context: grpc.aio.ServicerContext[Any, Any], role: Role) -> Issued:
        issued = caller(context, role)
        if self._paces(issued.key).calls.take():
            raise Refusal(StatusCode.RESOURCE_EXHAUSTED, "this certificate is calling too often")
        return issued

    async def _listen(self, session: Session, messages: AsyncIterator[link.FromMember]) -> NoReturn:
        paces = self._paces(session.issued.key)
        while True:
            message = await _next(messages, within=session.patience())
            if message.HasField("hello"):
                raise Refusal(StatusCode.INVALID_ARGUMENT, "a second Hello is out of place")
            heartbeat = message.heartbeat
            skew = heartbeat.sent_at - time.time()
            skew = skew if heartbeat.sent_at and math.fabs(skew) < 1e9 else 0
            # Coarse, or network delay alone would cause writes.
            before, session.clock_skew = session.clock_skew, int(skew / 30) * 30
            if heartbeat.HasField("usage"):
                session.usage = heartbeat.usage
            if heartbeat.HasField("usage") or session.clock_skew != before:
                self._sessions.figures_changed(session.member)
            if heartbeat.HasField("state"):
                await paces.news.wait()
                session.state = heartbeat.state
                self._sessions.changed(session.member)
            check_unexpired(session.issued)
            self._renew_if_due(session)
            await paces.heartbeats.wait()

    def _renew_if_due(self, session: Session) -> None:
        roots = self._trust.authority.ids
        behind = session.state and roots not in (list(session.state.roots), session.renewed_roots)
        if behind or self._trust.is_due(session.issued, datetime.now(UTC)):
            key = session.issued.certificate.public_key()
            renewal = self._trust.certify_member(session.member, key)
            session.issued, session.renewed_roots = Issued.read(renewal.certificate), roots
            session.expires = session.issued.not_after
            session.send(link.FromHub(renewal=renewal))
            self._sessions.changed(session.member)


async def _serve(session: Session, *work: Coroutine[Any, Any, NoReturn]) -> NoReturn:
    """Runs one of a session's streams. Whatever ends either of them ends both."""

    async def until_refused(job: Coroutine[Any, Any, NoReturn]) -> None:
        try:
            await job
        except* REFUSABLE as errors:
            session.end(refusal_for(errors))

    try:
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(until_refused(job), name=session.member) for job in work]
            await asyncio.shield(session.ended)
            for task in running:
                task.cancel()
    finally:
        session.end(Refusal(StatusCode.CANCELLED, "the agent closed its connection"))
    why = session.ended.result()
    raise Refusal(why.code, str(why))


async def _talk(session: Session, context: Control) -> NoReturn:
    while True:
        await context.write(await session.next_to_send())


async def _next(messages: AsyncIterator[link.FromMember], *, within: float) -> link.FromMember:
    try:
        async with asyncio.timeout(within):
            message = await anext(messages, None)
    except TimeoutError as error:
        raise Refusal(StatusCode.DEADLINE_EXCEEDED, f"nothing came for {within:g} s") from error
    if message is None:
        raise Refusal(StatusCode.CANCELLED, "the agent closed its connection")
    if message.ByteSize() > CONTROL_BYTES:
        raise Refusal(StatusCode.INVALID_ARGUMENT, f"a message is over {CONTROL_BYTES} bytes")
    return message
