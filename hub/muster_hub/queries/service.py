"""The gRPC service that people call."""

import asyncio
from collections.abc import Iterable
from typing import Any, NoReturn

import grpc
from google.protobuf.message import Message
from grpc import StatusCode

from muster_hub.api import MemberCluster
from muster_hub.identity.callers import caller
from muster_hub.inventory.inventory import Inventory
from muster_hub.link.courier import Courier
from muster_hub.link.sessions import Sessions
from muster_hub.queries.finding import Finding
from muster_hub.queries.importing import Importing
from muster_hub.queries.parsing import other_kind_named, search_of, unknown_kind
from muster_hub.queries.surveying import Surveying
from muster_hub.queries.view import View
from muster_hub.refusal import STOPPING, Refusal, answering
from muster_hub.services.reconciler import Services
from muster_kube.cache import Cache
from muster_kube.client import Client
from muster_proto.certificates import Issued, Role
from muster_proto.kinds import DECLARED, Kind, Reported, built_in_named, kind_of
from muster_proto.query_pb2 import Answer, ImportRoll, ImportsRequest, Query, Roll, SurveyRequest

MAX_QUERIES = 256
_QUERY_BYTES = 64 * 1024

_Call = Finding | Surveying | Importing


class InventoryService:
    def __init__(
        self,
        client: Client,
        members: Cache[MemberCluster],
        sessions: Sessions,
        inventory: Inventory,
        services: Services,
        courier: Courier,
    ) -> None:
        self._client = client
        self._members = members
        self._sessions = sessions
        self._inventory = inventory
        self._calls: set[_Call] = set()
        self._stopping = asyncio.Event()
        self._services = services
        self._courier = courier
        services.on_change = self._services_changed
        sessions.subscribe(self.member_changed, on_figures=self._figures_changed)
        members.on_change(lambda member: self.member_changed(member.name))

    @property
    def running(self) -> int:
        return len(self._calls)

    def end_watches(self) -> None:
        self._stopping.set()

    def member_changed(self, name: str) -> None:
        for call in self._calls:
            call.member_changed(name)

    def _figures_changed(self, name: str) -> None:
        for call in self._calls:
            if isinstance(call, Surveying):
                call.member_changed(name)

    def _services_changed(self, keys: Iterable[str]) -> None:
        calls = [call for call in self._calls if isinstance(call, Importing)]
        listed = list(keys) if calls else []
        for call in calls:
            call.services_changed(listed)

    async def Find(self, query: Query, context: grpc.aio.ServicerContext[Query, Answer]) -> None:
        async with answering(context):
            issued, kind = _caller(query, context), built_in_named(query.kind)
            if kind is None:
                try:
                    kind = other_kind_named(query.kind, await self._other_kinds())
                except Refusal:  # It may name kinds, which is not for someone who may see none.
                    await self._view(issued, query, "")
                    raise
            view = await self._view(issued, query, kind.id if kind else "")
            if kind is None:
                raise unknown_kind(query.kind)
            finding = Finding(
                search_of(query, kind),
                view,
                inventory=self._inventory,
                sessions=self._sessions,
                write=context.write,
            )
            await self._run(finding, view, watch=query.watch)

    async def Survey(
        self, request: SurveyRequest, context: grpc.aio.ServicerContext[SurveyRequest, Roll]
    ) -> None:
        async with answering(context):
            view = await self._view(_caller(request, context), request, "")
            surveying = Surveying(
                view, members=self._members, sessions=self._sessions, write=context.write
            )
            await self._run(surveying, view, watch=request.watch)

    async def Imports(
        self, request: ImportsRequest, context: grpc.aio.ServicerContext[ImportsRequest, ImportRoll]
    ) -> None:
        async with answering(context):
            view = await self._view(_caller(request, context), request, "serviceimports")
            view.require_whole_fleet()  # A service tells of every member that has a part in it.
            importing = Importing(
                request, view, services=self._services, courier=self._courier, write=context.write
            )
            await self._run(importing, view, watch=request.watch)

    async def _other_kinds(self) -> list[Kind[Reported]]:
        """Also those that no member has managed to list, so that the answer can say why."""
        configured = {kind for each in self._sessions.everywhere() for kind in each.scope or ()}
        return [*map(kind_of, configured - DECLARED.keys()), *await self._inventory.other_kinds()]

    async def _view(
        self, issued: Issued, asked: Query | SurveyRequest | ImportsRequest, kind: str
    ) -> View:
        view = View(
            self._client, self._members, issued, asked.members, kind=kind, watch=asked.watch
        )
        await view.open()
        await self._inventory.wait_up()  # Without it, other replicas' members are not known either.
        return view

    async def _run(self, call: _Call, view: View, *, watch: bool) -> None:
        if self.running >= MAX_QUERIES:
            message = f"the hub is answering {MAX_QUERIES} queries already"
            raise Refusal(StatusCode.RESOURCE_EXHAUSTED, message)
        self._calls.add(call)
        try:
            async with asyncio.TaskGroup() as tasks:
                guards = [tasks.create_task(view.guard(), name="guard")]
                if watch:
                    guards.append(tasks.create_task(self._until_stopping(), name="stop"))
                await call.run(watch=watch)
                for guard in guards:
                    guard.cancel()
        finally:
            self._calls.remove(call)

    async def _until_stopping(self) -> NoReturn:
        await self._stopping.wait()
        raise Refusal(StatusCode.UNAVAILABLE, STOPPING)


def _caller(request: Message, context: grpc.aio.ServicerContext[Any, Any]) -> Issued:
    issued = caller(context, Role.USER)
    if request.ByteSize() > _QUERY_BYTES:
        raise Refusal(StatusCode.INVALID_ARGUMENT, f"the query is over {_QUERY_BYTES} bytes")
    return issued
