"""An enrolled member that speaks the link by hand, to say what a real agent never would."""

import asyncio
import contextlib
import itertools
import secrets
from dataclasses import replace

import grpc

from muster_cli.fleet import inviting
from muster_cli.fleet.hub import read_info
from muster_hub.api import MemberCluster
from muster_kube.resource import Metadata
from muster_proto import link_pb2 as link
from muster_proto.certificates import new_key, signing_request
from muster_proto.limits import SESSION_METADATA
from muster_proto.link_pb2_grpc import LinkStub
from muster_proto.version import PROTOCOL, VERSION


class Puppet:
    @classmethod
    async def enrol(cls, fleet):
        self, key = cls(), new_key()
        self.member = fleet.member()
        self.name, self.cluster_id = self.member.name, secrets.token_hex(8)
        await fleet.client.create(MemberCluster(metadata=Metadata(name=self.name)))
        info = await read_info(fleet.client)
        invitation = await inviting.invite(fleet.client, info, self.name, ttl=600, replace=False)
        request = link.EnrolRequest(
            signing_request=signing_request(key, self.name), cluster_id=self.cluster_id
        )
        async with invitation.credentials.channel(fleet.hub.address) as channel:
            issued = await LinkStub(channel).Enrol(request, timeout=30)
        self.credentials = replace(invitation.credentials, certificate=issued.certificate, key=key)
        await self.member.until("AccessGranted")
        return self

    def channel(self):
        return self.credentials.channel(self.member.fleet.hub.address)

    def hello(self, version=VERSION):
        greeting = link.Hello(
            protocol=PROTOCOL, member=self.name, cluster_id=self.cluster_id, agent_version=version
        )
        return link.FromMember(hello=greeting)

    @contextlib.asynccontextmanager
    async def session(self, version=VERSION):
        """Sends heartbeats by itself, and nothing else."""
        async with self.channel() as channel:
            session = Session(channel)
            await session.say(self.hello(version))
            welcome = (await session.control.read()).welcome
            session.data = channel.stream_unary("/muster.link.Link/Data")(
                metadata=((SESSION_METADATA, welcome.session),)
            )
            await session.say(link.FromMember(heartbeat=link.Heartbeat()))
            tasks = [asyncio.create_task(job) for job in (session.listen(), session.beat())]
            try:
                yield session
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)


class Session:
    """Takes messages or raw bytes. A write to a stream that has ended does nothing."""

    def __init__(self, channel):
        self.control = channel.stream_stream(
            "/muster.link.Link/Control", response_deserializer=link.FromHub.FromString
        )()
        self.wants = asyncio.Queue()
        self._sequence = itertools.count(1)
        self._saying = asyncio.Lock()

    async def say(self, message):
        async with self._saying:
            await _write(self.control, message)

    async def state(self, **fields):
        await self.say(link.FromMember(heartbeat=link.Heartbeat(state=link.MemberState(**fields))))

    async def send(self, message):
        await _write(self.data, message)

    async def report(self, **fields):
        await self.send(link.Report(sequence=next(self._sequence), kind="pods", **fields))

    async def offer(self, digest=1):
        """A digest of 0 is that of no pods, so the hub wants nothing."""
        await self.report(scope=link.Scope(kinds=["pods"]))
        await self.report(summary=link.Summary(digests=[digest]))

    async def want(self):
        return await asyncio.wait_for(self.wants.get(), 60)

    async def go_live(self):
        await self.offer(0)
        await self.want()
        await self.report(end=link.End())

    async def ending(self):
        async with asyncio.timeout(60):
            return await self.control.code(), await self.control.details()

    async def listen(self):
        while isinstance(message := await self.control.read(), link.FromHub):
            if message.HasField("want"):
                self.wants.put_nowait(message.want)

    async def beat(self):
        """Waits first: if a write crosses the hub's refusal, gRPC reports INTERNAL in its place."""
        while not self.control.done():
            await asyncio.sleep(4)
            await self.say(link.FromMember(heartbeat=link.Heartbeat()))


async def _write(call, message):
    with contextlib.suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):
        await call.write(message if isinstance(message, bytes) else message.SerializeToString())
