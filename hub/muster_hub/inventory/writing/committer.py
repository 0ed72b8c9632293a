"""The one thread that writes. Whatever has gathered during a commit shares the next."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import tenacity

from muster_hub.inventory.changes import Bulletin, Change
from muster_hub.inventory.edits import Claim, Edit, Replace, Seat, Update
from muster_hub.inventory.errors import THROUGH_OUTAGES, InventoryError
from muster_hub.inventory.stores.store import Store
from muster_hub.inventory.writing.writer import KnownTerms, Writer, drop_unused_terms
from muster_proto.limits import MIB

_EDITS_AT_ONCE = 500
_BUCKETS_AT_ONCE = 4000  # About 64,000 objects.
# A commit costs as much as dozens of rows, so while this many members share one, it waits for more.
_BUSY = 4
_GATHER_SECONDS = 0.04
_BEAT_SECONDS = 1.0
# Past this, other replicas read the kind again, which is cheaper than telling them.
_SHARED_DIFFERENCE_BYTES = 1 * MIB


@dataclass(frozen=True)
class _Job:
    seat: Seat
    edit: Edit
    done: asyncio.Future[None] | None


class Committer:
    def __init__(
        self,
        store: Store,
        *,
        replica: str,
        lock: AbstractContextManager[object],
        observes: Callable[[str, str], bool],
    ) -> None:
        """`observes` is asked under `lock`, which a commit holds if no other replica can."""
        self._loop = asyncio.get_running_loop()
        self._store = store
        self._replica = replica
        self._lock = contextlib.nullcontext() if store.is_shared else lock
        self._observes = observes
        self._known = KnownTerms()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="inventory-writer", daemon=True)

    def start(self) -> None:
        self._thread.start()
        if self._store.is_shared:
            threading.Thread(target=self._beat, name="inventory-beat", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._jobs.put(None)
        if self._thread.is_alive():
            self._thread.join(timeout=2)

    def submit(self, seat: Seat, edit: Edit, done: asyncio.Future[None] | None) -> None:
        self._jobs.put(_Job(seat, edit, done))

    def tidy(self) -> None:
        """Blocks."""
        with self._lock, self._store.writing(Bulletin(self._replica, [])) as db:
            drop_unused_terms(db)

    def _run(self) -> None:
        while not self._closed.is_set():
            if not (jobs := self._gather()):
                return
            failures = self._commit_each(jobs)
            for job in jobs:
                if isinstance(job.edit, Replace):
                    job.edit.release()
            if not self._closed.is_set():
                self._loop.call_soon_threadsafe(_settle, jobs, failures)
            if _BUSY <= sum(isinstance(job.edit, Update) for job in jobs) < _EDITS_AT_ONCE:
                self._closed.wait(_GATHER_SECONDS)

    def _beat(self) -> None:
        """Shows other replicas that this one lives, however long its commits take."""
        while not self._closed.wait(_BEAT_SECONDS):
            with (
                contextlib.suppress(InventoryError),
                self._store.writing(Bulletin(self._replica, [])),
            ):
                pass

    def _gather(self) -> list[_Job]:
        jobs, buckets, job = [], 0, self._jobs.get()
        with contextlib.suppress(queue.Empty):
            while job:
                jobs.append(job)
                buckets += len(job.edit.wanted) if isinstance(job.edit, Replace) else 0
                has_room = len(jobs) < _EDITS_AT_ONCE and buckets < _BUCKETS_AT_ONCE
                job = self._jobs.get_nowait() if has_room else None
        return jobs

    def _commit_each(self, jobs: list[_Job]) -> list[Exception | None]:
        """Together if they can be. One member's failure is then found by trying each alone."""
        stop = tenacity.stop_when_event_set(self._closed)
        try:
            return tenacity.Retrying(**THROUGH_OUTAGES, stop=stop)(self._commit, jobs)
        except Exception as error:
            if len(jobs) == 1 or self._closed.is_set():
                return [error] * len(jobs)
        return [failure for job in jobs for failure in self._commit_each([job])]

    def _commit(self, jobs: list[_Job]) -> list[Exception | None]:
        # The claim of a session that has ended meanwhile could fence a newer one.
        due = [job for job in jobs if not (isinstance(job.edit, Claim) and job.seat.is_vacated)]
        bulletin, is_shared = Bulletin(self._replica, []), self._store.is_shared
        with self._lock, self._store.writing(bulletin) as db:
            writer = Writer(
                db,
                observes=self._observes,
                difference_bytes=_SHARED_DIFFERENCE_BYTES if is_shared else float("inf"),
                known=self._known,
            )
            results = writer.apply([(job.seat, job.edit) for job in due])
            bulletin.changes += (
                each for each in results if isinstance(each, Change) and each.version
            )
        writer.committed()
        failures: dict[int, Exception] = {}
        for job, result in zip(due, results, strict=True):
            if isinstance(result, Change):
                job.seat.version = result.version
            else:
                failures[id(job)] = result
        return [failures.get(id(job)) for job in jobs]


def _settle(jobs: list[_Job], failures: list[Exception | None]) -> None:
    for job, failure in zip(jobs, failures, strict=True):
        if job.done is None or job.done.cancelled():
            continue
        if failure:
            job.done.set_exception(failure)
        else:
            job.done.set_result(None)
