"""One connection to the hub: a control stream, a data stream and a delivery stream."""

import asyncio
import contextlib
import random
import time
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar

import grpc

from muster_kube.errors import first_of
from muster_kube.waiting import wait_at_most
from muster_member.deliveries import Deliveries
from muster_member.delivery.stream import send_receipts, whole
from muster_member.outbox import Outbox
from muster_member.standing import Reason, Setback
from muster_member.watchers import Watchers
from muster_proto import link_pb2 as link
from muster_proto.delivery_pb2 import Parcel, Receipts
from muster_proto.limits import BATCH_BYTES, SESSION_METADATA
from muster_proto.link_pb2_grpc import LinkStub

if TYPE_CHECKING:
    from muster_proto.link_pb2_grpc import LinkAsyncStub

M = TypeVar("M")
Control = grpc.aio.StreamStreamCall[link.FromMember, link.FromHub]
Data = grpc.aio.StreamUnaryCall[link.Report, link.Closed]

_WELCOME_SECONDS = 15
# A change goes out at once if the stream was idle. Those that follow within this time go together,
# because a message costs both ends far more than an object does.
_PACE_SECONDS = 0.005
_COMPARE_TICK_SECONDS = 5


class Owner(Protocol):
    """What outlives a session and has to hear of it."""

    @property
    def saved_roots(self) -> list[str]: ...
    def directed(self, directions: link.Directions) -> None: ...
    def renewed(self, renewal: link.Certificate) -> None: ...


class Session:
    def __init__(
        self, watchers: Watchers, deliveries: Deliveries, owner: Owner, *, address: str
    ) -> None:
        self._watchers = watchers
        self._deliveries = deliveries
        self._owner = owner
        self._address = address
        self._outbox = Outbox(watchers.objects)
        self._has_data = asyncio.Event()
        self._has_news = asyncio.Event()
        self._scoped: link.AgentConfig | None = None
        self._kinds: list[str] = []
        self._joined = False
        self._pace = _PACE_SECONDS

    async def run(
        self, channel: grpc.aio.Channel, hello: link.Hello, *, until: asyncio.Event
    ) -> None:
        """Raises a `Setback` if the link ends before `until` is set."""
        async with asyncio.TaskGroup() as tasks:
            conversing = tasks.create_task(self._until_setback(LinkStub(channel), hello))
            woken = tasks.create_task(until.wait())
            await asyncio.wait([conversing, woken], return_when=asyncio.FIRST_COMPLETED)
            conversing.cancel()
            woken.cancel()
        if not conversing.cancelled():
            raise conversing.result()

    async def _until_setback(self, hub: "LinkAsyncStub", hello: link.Hello) -> Setback:
        """Returned, because before Python 3.13 a task's error makes its group lose a cancellation.

        An agent that was told to stop just as its link failed would then go on.
        """
        try:
            await self._converse(hub, hello)
        except Exception as errors:
            match first_of(errors):
                case grpc.aio.AioRpcError() as error:
                    return Setback.of(error, self._address)
                case EOFError() | TimeoutError():
                    message = f"the hub at {self._address} stopped answering"
                    return Setback(Reason.HUB_UNREACHABLE, message)
            raise
        finally:
            self._watchers.listener = None

    def object_changed(self, kind: str, key: str) -> None:
        self._outbox.touch(kind, key)
        self._has_data.set()

    def state_changed(self) -> None:
        self._has_news.set()
        for kind in self._kinds if self._scoped else ():
            names = self._watchers.names(kind)
            if not self._outbox.is_offered(kind, names) and self._watchers.is_reportable(kind):
                self._outbox.offer(kind, names)
                self._has_data.set()

    async def _converse(self, hub: "LinkAsyncStub", hello: link.Hello) -> NoReturn:
        control = hub.Control()
        async with asyncio.timeout(_WELCOME_SECONDS):
            await _write(control, link.FromMember(hello=hello))
            welcome = (await _read(control)).welcome
        session = ((SESSION_METADATA, welcome.session),)
        data, delivery = hub.Data(metadata=session), hub.Deliver(metadata=session)
        self._watchers.listener = self
        self._credit(welcome.credit)
        self._follow(welcome.directions)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._listen(control), name="listen")
            tasks.create_task(self._beat(control), name="heartbeat")
            tasks.create_task(self._report(data), name="report")
            tasks.create_task(self._compare(), name="compare")
            tasks.create_task(send_receipts(self._deliveries.desk, partial(_write, delivery)))
            tasks.create_task(self._accept(delivery), name="parcels")
            await data
            raise EOFError

    async def _listen(self, control: Control) -> None:
        while True:
            message = await _read(control)
            match message.WhichOneof("message"):
                case "directions":
                    self._follow(message.directions)
                case "want":
                    self._outbox.want(message.want)
                case "credit":
                    self._credit(message.credit)
                case "renewal":
                    self._owner.renewed(message.renewal)
            self._has_data.set()

    def _credit(self, credit: link.Credit) -> None:
        self._outbox.credit(credit)
        self._pace = max(_PACE_SECONDS, credit.pace_seconds)

    async def _accept(self, delivery: grpc.aio.StreamStreamCall[Receipts, Parcel]) -> None:
        async for parcel in whole(delivery):
            self._deliveries.accept(parcel)

    def _follow(self, directions: link.Directions) -> None:
        self._joined = directions.ready_to_join
        self._owner.directed(directions)
        if directions.HasField("config") and (config := directions.config) != self._scoped:
            before, self._scoped = self._scoped, None
            self._watchers.configure(config)
            if before is None or _selection(before) != _selection(config):
                self._kinds = self._watchers.kinds
                self._outbox.scope(self._kinds)
                self._has_data.set()
            self._scoped = config
        self.state_changed()

    async def _beat(self, control: Control) -> None:
        told: link.MemberState | None = None
        told_usage, due = link.Usage(), 0.0
        while True:
            self._has_news.clear()
            state = self._watchers.state()
            state.joined, state.roots[:] = self._joined, self._owner.saved_roots
            usage = self._watchers.usage
            if state != told or usage != told_usage or time.monotonic() >= due:
                beat = link.Heartbeat(state=None if state == told else state, sent_at=time.time())
                if usage != told_usage:
                    beat.usage.CopyFrom(told_usage := usage)
                await _write(control, link.FromMember(heartbeat=beat))
                told, due = state, time.monotonic() + self._watchers.heartbeat_seconds
            await asyncio.sleep(_PACE_SECONDS)
            await wait_at_most(due - time.monotonic(), self._has_news)

    async def _report(self, data: Data) -> None:
        """Sends in rounds, each with at most one Delta of a kind unless that one was full."""
        while True:
            await self._has_data.wait()
            self._has_data.clear()
            paced: set[str] = set()
            while (report := self._outbox.take(skipping=paced)) is not None:
                await _write(data, report)
                if report.HasField("delta") and report.ByteSize() < BATCH_BYTES:
                    paced.add(report.kind)
            if paced:
                await asyncio.sleep(self._pace)
                self._has_data.set()

    async def _compare(self) -> None:
        """Wakes often, so that a changed period takes effect without waiting out the old one."""
        last, share = time.monotonic(), random.uniform(0.8, 1)
        while True:
            period = self._scoped.compare_seconds * share if self._scoped else float("inf")
            if time.monotonic() - last >= period:
                last = time.monotonic()
                self._outbox.compare()
                self._has_data.set()
            await asyncio.sleep(min(period, _COMPARE_TICK_SECONDS))


def _selection(config: link.AgentConfig) -> object:
    return list(config.watches), list(config.ignored_namespaces)


async def _read(control: Control) -> link.FromHub:
    message: object = await control.read()
    if not isinstance(message, link.FromHub):
        raise EOFError
    return message


async def _write(
    call: grpc.aio.StreamStreamCall[M, Any] | grpc.aio.StreamUnaryCall[M, link.Closed],
    message: M,
) -> None:
    # This error means that the call has ended. Whoever reads from it learns why.
    with contextlib.suppress(asyncio.InvalidStateError):
        await call.write(message)
