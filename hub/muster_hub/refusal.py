"""Why the hub turns a call away."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import grpc
import structlog
from google.protobuf.message import DecodeError
from grpc import StatusCode

from muster_hub.inventory.errors import InventoryError
from muster_kube.errors import KubeError, first_of
from muster_proto.limits import DEPARTED_METADATA, FAULT_METADATA

log = structlog.get_logger()

STOPPING = "the hub is stopping"
_DETAILS_BYTES = 2048  # Percent-encoding may triple it, and gRPC may refuse metadata over 8 KiB.


class Refusal(Exception):
    """Its text goes to the caller, and says what to do."""

    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class Departed(Refusal):
    """The member has left the fleet, or has been replaced."""


# gRPC raises a BaseError for a write to a caller that has gone, or on a server that has stopped.
REFUSABLE = (Refusal, DecodeError, grpc.aio.BaseError, KubeError, InventoryError)


def refusal_for(errors: BaseException) -> Refusal:
    match error := first_of(errors):
        case Refusal():
            return error
        case DecodeError():
            return Refusal(StatusCode.INVALID_ARGUMENT, "a message cannot be parsed")
        case grpc.aio.BaseError():
            return Refusal(StatusCode.CANCELLED, "the caller closed its connection")
    log.warning("call failed", error=str(error))
    return Refusal(StatusCode.UNAVAILABLE, f"the hub is failing: {error}")


@asynccontextmanager
async def answering(context: grpc.aio.ServicerContext[Any, Any]) -> AsyncIterator[None]:
    """Ends a call with the status for a `Refusal`, or for a fault of the hub's own."""
    try:
        yield
    except* REFUSABLE as errors:
        refusal = refusal_for(errors)
        if isinstance(refusal, Departed):
            context.set_trailing_metadata(((DEPARTED_METADATA, "true"),))
        elif refusal.code is StatusCode.UNAVAILABLE and str(refusal) != STOPPING:
            context.set_trailing_metadata(((FAULT_METADATA, "true"),))
        context.set_code(refusal.code)
        context.set_details(str(refusal).encode()[:_DETAILS_BYTES].decode(errors="ignore"))


class ParsingInterceptor(grpc.aio.ServerInterceptor):
    """Refuses a lone request that does not parse.

    gRPC would parse it before any handler runs, and log a traceback for each such call.
    """

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        handler = await continuation(handler_call_details)
        if handler is None or handler.request_streaming:
            return handler
        slot = "unary_stream" if handler.response_streaming else "unary_unary"

        async def parse_then_serve(data: bytes, context: grpc.aio.ServicerContext[Any, Any]) -> Any:
            try:
                request = handler.request_deserializer(data)
            except DecodeError as error:
                refusal = refusal_for(error)
                await context.abort(refusal.code, str(refusal))
            return await getattr(handler, slot)(request, context)

        return handler._replace(request_deserializer=None, **{slot: parse_then_serve})
