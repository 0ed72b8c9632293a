"""Tells people how bundles stand, if they may read Bundles."""

import asyncio
from typing import Any

import grpc
import msgspec
from grpc import StatusCode

from muster_hub import names, rights
from muster_hub.bundles.reconciler import Bundles
from muster_hub.identity.callers import caller
from muster_hub.link.courier import Courier
from muster_hub.refusal import Refusal, answering
from muster_kube.auth.reviews import Action, User, may
from muster_kube.client import Client
from muster_proto import query_pb2 as query
from muster_proto.certificates import Role


class BundleService:
    def __init__(self, client: Client, bundles: Bundles, courier: Courier) -> None:
        self._courier = courier
        self._client = client
        self._bundles = bundles

    async def Deliveries(
        self,
        request: query.DeliveriesRequest,
        context: grpc.aio.ServicerContext[Any, query.Delivery],
    ) -> None:
        async with answering(context):
            await self._authorise(context, request.bundle)
            unheard = request.member and request.member not in self._courier.receipts
            if unheard and not request.bundle:  # An empty answer would say that it holds nothing.
                raise Refusal(
                    StatusCode.NOT_FOUND,
                    f"{request.member} is out of contact, and has not told this hub what it holds",
                )
            for name in [request.bundle] if request.bundle else self._bundles.names():
                planned = self._bundles.planned(name)
                for member, standing in sorted(planned.plan.standings.items()):
                    if request.member not in ("", member):
                        continue
                    recipient = planned.fleet[member]
                    receipt = recipient.receipt(name)
                    await context.write(
                        query.Delivery(
                            bundle=name,
                            member=member,
                            stage=standing.stage,
                            state=standing.state,
                            message=standing.message,
                            revision=receipt.revision if receipt else "",
                            purged=self._bundles.dispatch.has_purged(member, name),
                            stale=not recipient.reachable,
                            results=receipt.results if receipt and request.objects else (),
                        )
                    )
                await asyncio.sleep(0)

    async def Revisions(
        self,
        request: query.RevisionsRequest,
        context: grpc.aio.ServicerContext[Any, query.Revision],
    ) -> None:
        async with answering(context):
            await self._authorise(context, request.bundle)
            history = self._bundles.history
            for id, number in history.numbers(request.bundle).items():
                if revision := history.get(request.bundle, id):
                    await context.write(
                        query.Revision(
                            id=id,
                            number=number,
                            content=revision.encoded if request.content else b"{}",
                        )
                    )

    async def _authorise(self, context: grpc.aio.ServicerContext[Any, Any], bundle: str) -> None:
        user = msgspec.json.decode(caller(context, Role.USER).claim.subject, type=User)
        verb = "get" if bundle else "list"
        action = Action(verb=verb, group=names.GROUP, resource="bundles", name=bundle)
        if not await may(self._client, user, action):
            raise Refusal(StatusCode.PERMISSION_DENIED, rights.denial(user, action))
