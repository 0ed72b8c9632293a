"""A fact is a value, or the reason why it is not known."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import TypeAlias, TypeVar

from muster_cli.errors import Failure
from muster_kube.client import Client
from muster_kube.errors import KubeError, has_code

T = TypeVar("T")

FACT_SECONDS = 15.0


class Unknown(Exception):
    """Why a fact is not known."""


class Withheld(Unknown):
    """It may not be read, or does not apply. Its checks neither pass nor fail."""


class Unreadable(Unknown):
    """Reading it should have worked, so its checks do not pass."""


Fact: TypeAlias = T | Unknown


def need(fact: Fact[T]) -> T:
    if isinstance(fact, Unknown):
        raise fact
    return fact


async def learn(reading: Awaitable[T]) -> Fact[T]:
    try:
        async with asyncio.timeout(FACT_SECONDS):
            return await reading
    except TimeoutError:
        return Unreadable(f"no answer came within {FACT_SECONDS:g} s")
    except Unknown as unknown:
        return unknown
    except (KubeError, Failure) as error:
        return (Withheld if has_code(error, HTTPStatus.FORBIDDEN) else Unreadable)(str(error))


@dataclass(frozen=True)
class Clocks:
    here: datetime
    ahead: timedelta
    """How far this machine is ahead of the API server, at least."""


async def read_clocks(client: Client) -> Clocks:
    asked = datetime.now(UTC)
    async with client.open("GET", "/version", timeout=FACT_SECONDS) as response:
        answered, date = datetime.now(UTC), response.headers.get("Date")
    try:
        there = parsedate_to_datetime(date or "").astimezone(UTC)
    except ValueError as error:
        raise Failure(f"what answers at {client.context.name} is not an API server") from error
    # The server read its clock at some moment in between, so a slow answer is not skew.
    return Clocks(answered, min(max(there, asked), answered) - there)
