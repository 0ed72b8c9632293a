"""Asks the hub's inventory."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

import grpc
from grpc import StatusCode

from muster_cli.errors import Failure, Usage
from muster_cli.fleet.passes import Passes
from muster_proto.channel import Pass
from muster_proto.query_pb2 import Answer, Query
from muster_proto.query_pb2_grpc import InventoryStub

_FIRST_ANSWER_SECONDS = 10


class Denied(Failure):
    """The hub has refused the query, and would do so again."""


class _NoAnswer(Failure):
    pass


async def ask(passes: Passes, query: Query, *, address: str | None) -> AsyncGenerator[Answer]:
    need_address = address is None
    cached = passes.cached()
    credentials = cached or await passes.fresh(need_address=need_address)
    assert credentials
    try:
        async with aclosing(_ask_any(credentials, query, address)) as answers:
            async for answer in answers:
                yield answer
        return
    except _NoAnswer:
        # The hub may have moved, or have a new CA. If it is down, this says so.
        renewed = cached and await passes.fresh(need_address=need_address, instead_of=cached)
        if not renewed:
            raise
    async with aclosing(_ask_any(renewed, query, address)) as answers:
        async for answer in answers:
            yield answer


async def _ask_any(credentials: Pass, query: Query, only: str | None) -> AsyncGenerator[Answer]:
    cause = "it has no address"
    for address in (only,) if only else credentials.addresses:
        async with credentials.channel(address) as channel:
            call, answered = InventoryStub(channel).Find(query), False
            try:
                async with asyncio.timeout(_FIRST_ANSWER_SECONDS):
                    answer = await call.read()
                answered = True
                while isinstance(answer, Answer):
                    yield answer
                    answer = await call.read()
                return
            except TimeoutError:
                cause = f"{address} does not answer"
            except grpc.aio.AioRpcError as error:
                if answered or error.code() is not StatusCode.UNAVAILABLE:
                    raise _failure(error) from error
                cause = f"{address}: {error.details()}"
    raise _NoAnswer(f"cannot reach the hub ({cause}). Check the network, or pass --hub-address")


def _failure(error: grpc.aio.AioRpcError) -> Failure:
    code, details = error.code(), error.details() or ""
    if code is StatusCode.INVALID_ARGUMENT:
        return Usage(details)
    if code in (StatusCode.PERMISSION_DENIED, StatusCode.NOT_FOUND, StatusCode.UNIMPLEMENTED):
        return Denied(details)
    return Failure(f"the hub broke its answer off: {details}. Try again")
