"""Follows single objects on a cluster."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import structlog

from muster_kube.client import Client
from muster_kube.resource import Object
from muster_kube.watch import Informer, Selection, json_source

T = TypeVar("T", bound=Object)


@asynccontextmanager
async def following(
    client: Client, model: type[T], name: str, namespace: str = "", *, changed: asyncio.Event
) -> AsyncIterator[Callable[[], T | None]]:
    """Gives a way to read the object's current state, and sets `changed` with each new one."""
    # A command's standard error is for a person, and its own deadline explains a failure.
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    selection: Selection[T] = Selection(namespace=namespace, fields=f"metadata.name={name}")
    informer = Informer(client, json_source(model), selection)
    informer.subscribe(lambda _: changed.set())
    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(informer.run())
        try:
            await informer.wait_synced()
            yield lambda: informer.get(name, namespace)
        finally:
            running.cancel()
