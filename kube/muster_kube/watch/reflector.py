"""Lists and watches one selection, for ever.

    list, page by page --> watch from the list's version --> watch again from the last version
      ^                                                          |
      +--- the version is no longer served, or a relist is due --+

A list is handed on only when its last page has arrived. Versions are opaque and never compared:
after a restore of etcd they run backwards, and only the periodic relist finds the truth again.
"""

import asyncio
import math
import random
import time
from collections.abc import AsyncIterable
from dataclasses import dataclass
from enum import Enum
from http import HTTPStatus
from typing import Generic, Protocol, TypeVar

import tenacity

from muster_kube.client import Client
from muster_kube.errors import ApiError, KubeError, Unreachable, has_code
from muster_kube.retry import backoff
from muster_kube.watch.selection import Selection
from muster_kube.watch.sources import Source, WatchError
from muster_kube.wire import UNREADABLE

T = TypeVar("T")

_PAGE_SECONDS = 90.0
# A watch that stays open this long has worked, even if it carried nothing.
_PROVEN_SECONDS = 1.0
# An expired version, for example, or one API server of several restarting.
_ROUTINE_FAILURES = 1


class Phase(Enum):
    SYNCING = "Syncing"
    CURRENT = "Current"
    FAILING = "Failing"
    NOT_SERVED = "NotServed"


@dataclass(frozen=True)
class State:
    phase: Phase
    error: str = ""


@dataclass(frozen=True, kw_only=True)
class Timing:
    page_size: int = 500
    watch_seconds: float = 45
    """A watch is reopened at least this often, so that one which has silently died is noticed."""
    relist_seconds: float = 3600


class Sink(Protocol):
    def listed(self, objects: dict[str, bytes]) -> None: ...
    def changed(self, key: str, data: bytes | None) -> None: ...
    def entered(self, state: State) -> None: ...


class Reflector(Generic[T]):
    def __init__(
        self, client: Client, source: Source[T], selection: Selection[T], timing: Timing, sink: Sink
    ) -> None:
        self._client = client
        self._source = source
        self._selection = selection
        self._timing = timing
        self._sink = sink
        self._path = ""
        self._version = ""  # Empty: list first.
        self._relist_at = 0.0
        self._failures = 0
        self._fell_silent = False  # The last watch opened, and then outlived its deadline.

    async def run(self) -> None:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(KubeError),
            before_sleep=self._failed,
            wait=lambda attempt: backoff(attempt, failures=self._failures, cap=10),
        )
        while True:
            await retrying(self._step)

    async def _step(self) -> None:
        if self._version and time.monotonic() < self._relist_at:
            await self._watch()
        elif await self._list():
            # Jitter keeps the kinds of a cluster, which start together, from relisting together.
            period = self._timing.relist_seconds * random.uniform(0.8, 1)
            self._relist_at = time.monotonic() + period
        else:
            self._sink.listed({})
            self._reached(Phase.NOT_SERVED)
            await asyncio.sleep(min(self._timing.watch_seconds, self._timing.relist_seconds))

    def _reached(self, phase: Phase) -> None:
        self._failures = 0
        self._sink.entered(State(phase))

    def _failed(self, attempt: tenacity.RetryCallState) -> None:
        self._failures += 1
        error = attempt.outcome.exception() if attempt.outcome else None
        # A new CRD's watch is first throttled, and then told that the list's version is too old.
        if self._failures > _ROUTINE_FAILURES + bool(error and has_code(error, HTTPStatus.GONE)):
            self._sink.entered(State(Phase.FAILING, str(error)))

    async def _list(self) -> bool:
        """Returns whether the cluster serves the kind."""
        self._version = ""
        # Nothing is watched meanwhile, so a list that drags on must not pass for current.
        overdue = asyncio.get_running_loop().call_later(self._timing.watch_seconds, self._overdue)
        try:
            return await self._list_best_version()
        finally:
            overdue.cancel()

    def _overdue(self) -> None:
        if self._failures <= _ROUTINE_FAILURES:
            self._sink.entered(State(Phase.SYNCING))

    async def _list_best_version(self) -> bool:
        for resource in await self._source.locate(self._client):
            self._path = resource.path(self._selection.namespace)
            try:
                objects, self._version = await self._pages()
            except ApiError as error:
                if not (self._source.optional and has_code(error, HTTPStatus.NOT_FOUND)):
                    raise
            else:
                self._sink.listed(objects)
                return True
        return False

    async def _pages(self) -> tuple[dict[str, bytes], str]:
        objects: dict[str, bytes] = {}
        params = self._selection.params | {"limit": str(self._timing.page_size)}
        admits, decode = self._selection.admits, self._source.decode
        while True:
            try:
                body = await self._client.request(
                    "GET",
                    self._path,
                    params=params,
                    accept=self._source.accept,
                    timeout=_PAGE_SECONDS,
                )
            except ApiError as error:
                if "continue" in params and error.code == HTTPStatus.NOT_FOUND:
                    # The first page was served, so this cannot mean that the kind is not.
                    raise Unreachable(f"the list broke off: {error}") from error
                raise
            with self._client.reading():
                page = self._source.page(body)
            if not page.version:
                raise Unreachable("the answer to a list has no resourceVersion")
            objects.update(item for item in page.objects if admits(*item, decode))
            if not page.continue_token:
                return objects, page.version
            params["continue"] = page.continue_token

    async def _watch(self) -> None:
        opened = time.monotonic()
        seconds = self._timing.watch_seconds * random.uniform(0.8, 1)
        seconds = max(1, math.ceil(min(seconds, self._relist_at - opened)))
        began_at = self._version
        try:
            await self._stream(seconds)
        except KubeError as error:
            if _needs_relist(error):
                self._version = ""
            raise
        if self._version == began_at and time.monotonic() - opened < _PROVEN_SECONDS / 2:
            raise Unreachable("the watch was closed as soon as it opened")
        self._reached(Phase.CURRENT)

    async def _stream(self, seconds: int) -> None:
        params = self._selection.params | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        suspect, self._fell_silent = self._fell_silent, False
        async with self._client.open(
            "GET",
            self._path,
            params=params,
            accept=self._source.accept,
            timeout=seconds + min(seconds, 5),  # For when the server's own timeout never arrives.
        ) as response:
            # Errors also come as a first event, so a watch that failed before has to prove itself.
            proven = asyncio.get_running_loop().call_later(
                _PROVEN_SECONDS * 0.9 if self._failures else 0, self._reached, Phase.CURRENT
            )
            if suspect:  # Behind a proxy that holds bodies back, every watch opens and stays open.
                proven.cancel()
            try:
                await self._follow(response.content.iter_any())
            except TimeoutError:
                self._fell_silent = True
                raise
            finally:
                proven.cancel()

    async def _follow(self, chunks: AsyncIterable[bytes]) -> None:
        admits, decode = self._selection.admits, self._source.decode
        buffer = bytearray()
        async for chunk in chunks:
            buffer += chunk
            for change, version, key, data in self._source.notices(buffer):
                if change != "BOOKMARK":
                    held = change != "DELETED" and admits(key, data, decode)
                    self._sink.changed(key, data if held else None)
                self._version = version
                if self._failures:
                    self._reached(Phase.CURRENT)
        if buffer:
            raise Unreachable("the watch ended in the middle of an event")


def _needs_relist(error: KubeError) -> bool:
    """Whether watching again from the same version would fail in the same way."""
    if isinstance(error, WatchError):
        return error.code != HTTPStatus.TOO_MANY_REQUESTS
    # An API server answers 504 for a version that it has not reached.
    gone = has_code(error, HTTPStatus.GONE, HTTPStatus.NOT_FOUND, HTTPStatus.GATEWAY_TIMEOUT)
    return gone or isinstance(error.__cause__, UNREADABLE)
