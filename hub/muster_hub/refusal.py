"""Why the hub turns a call away."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc
import structlog
from grpc import StatusCode

from muster_hub.inventory.errors import InventoryError
from muster_kube.errors import KubeError, first_of

log = structlog.get_logger()


class Refusal(Exception):
    """Its text goes to the caller, and says what to do."""

    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


@asynccontextmanager
async def answering(context: grpc.aio.ServicerContext[Any, Any]) -> AsyncIterator[None]:
    """Ends a call with the status for a `Refusal`, or for a fault of the hub's own."""
    try:
        yield
    except* (Refusal, KubeError, InventoryError) as errors:
        error = first_of(errors)
        if not isinstance(error, Refusal):
            log.warning("call failed", error=str(error))
            error = Refusal(StatusCode.UNAVAILABLE, f"the hub is failing: {error}")
        context.set_code(error.code)
        context.set_details(str(error)[:1024])
    except* grpc.aio.BaseError:
        log.debug("a call ended during a read or a write")
