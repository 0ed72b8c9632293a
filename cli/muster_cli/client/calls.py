"""One call to the hub, at the first of its addresses that answers."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing
from typing import Any, TypeAlias, TypeVar, cast

import grpc
from google.protobuf.message import Message
from grpc import StatusCode

from muster_cli.client.passes import Passes
from muster_cli.errors import Failure, Usage
from muster_proto.channel import Pass
from muster_proto.limits import FAULT_METADATA

A = TypeVar("A", bound=Message)
Call: TypeAlias = Callable[[grpc.aio.Channel], grpc.aio.UnaryStreamCall[Any, A]]

_FIRST_ANSWER_SECONDS = 15
# A balancer leads to a replica that has died until it notices. The next connection may do better.
_ROUNDS = 3
_AT_ONCE_SECONDS = 1


class Denied(Failure):
    """The hub has refused, and would do so again."""


class _NoAnswer(Failure):
    pass


async def ask(passes: Passes, call: Call[A], *, address: str | None) -> AsyncGenerator[A]:
    need_address = address is None
    cached = passes.cached()
    credentials = cached or await passes.fresh(need_address=need_address)
    assert credentials
    try:
        async with aclosing(_ask_any(credentials, call, address)) as answers:
            async for answer in answers:
                yield answer
        return
    except _NoAnswer:
        # The hub may have moved, or have a new CA. If it is down, this says so.
        renewed = cached and await passes.fresh(need_address=need_address, instead_of=cached)
        if not renewed:
            raise
    async with aclosing(_ask_any(renewed, call, address)) as answers:
        async for answer in answers:
            yield answer


async def _ask_any(credentials: Pass, call: Call[A], only: str | None) -> AsyncGenerator[A]:
    cause, fault = "it has no address", None
    for address in _rounds((only,) if only else credentials.addresses):
        async with credentials.channel(address) as channel:
            stream, answered = call(channel), False
            try:
                async with asyncio.timeout(_FIRST_ANSWER_SECONDS):
                    answer = await stream.read()
                answered = True
                while answer is not grpc.aio.EOF:
                    yield cast(A, answer)
                    answer = await stream.read()
                return
            except TimeoutError:
                cause = f"{address} does not answer"
            except grpc.aio.AioRpcError as error:
                if answered or error.code() is not StatusCode.UNAVAILABLE:
                    raise _failure(error) from error
                cause = f"{address}: {error.details()}"
                if FAULT_METADATA in dict(error.trailing_metadata() or ()):
                    fault = error.details()  # Another replica may still answer.
    if fault:
        raise _NoAnswer(f"{fault}. Try again, and if this lasts, see the hub's log")
    raise _NoAnswer(f"cannot reach the hub ({cause}). Check the network, or pass --hub-address")


def _rounds(addresses: Sequence[str]) -> Iterator[str]:
    """Goes round again only after quick refusals, so that a slow failure is not multiplied."""
    until = time.monotonic() + _AT_ONCE_SECONDS
    for _ in range(_ROUNDS):
        yield from addresses
        if time.monotonic() > until:
            return


def _failure(error: grpc.aio.AioRpcError) -> Failure:
    code, details = error.code(), error.details() or ""
    if code is StatusCode.INVALID_ARGUMENT:
        return Usage(details)
    if code in (StatusCode.PERMISSION_DENIED, StatusCode.NOT_FOUND, StatusCode.UNIMPLEMENTED):
        return Denied(details)
    return Failure(f"the hub broke its answer off: {details}. Try again")
