"""Calls the hub's health service over mutual TLS, which changes nothing on the hub."""

import asyncio
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from muster_cli.check.runner import Finding
from muster_proto.channel import Pass

Reach: TypeAlias = Mapping[str, str]
"""For each address, why the hub did not answer there. Empty if it did."""

_CALL_SECONDS = 5


async def call_hub(credentials: Pass, only: str | None) -> Reach:
    addresses = (only,) if only else credentials.addresses
    errors = await asyncio.gather(*(_call(credentials, address) for address in addresses))
    return dict(zip(addresses, errors, strict=True))


async def _call(credentials: Pass, address: str) -> str:
    async with credentials.channel(address) as channel:
        ask = HealthStub(channel).Check  # type: ignore[attr-defined]
        try:
            answer = await ask(HealthCheckRequest(), timeout=_CALL_SECONDS)
        except grpc.aio.AioRpcError as error:
            return error.details() or error.code().name
    return "" if answer.status == HealthCheckResponse.SERVING else "the hub is not serving"


def silent(reach: Reach) -> Iterator[Finding]:
    return (Finding(address, error) for address, error in reach.items() if error)
