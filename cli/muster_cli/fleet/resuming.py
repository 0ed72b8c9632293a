"""A watch that outlasts its connection: it lists again, and passes on only what has changed."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

import tenacity
from xxhash import xxh3_64_intdigest

from muster_cli import progress
from muster_cli.errors import Failure
from muster_cli.fleet.passes import Passes
from muster_cli.fleet.querying import Denied, ask
from muster_kube.errors import KubeError
from muster_kube.retry import backoff
from muster_proto.kinds import KINDS
from muster_proto.query_pb2 import Answer, Objects, Query

_Key = tuple[str, str, str]


async def follow(passes: Passes, query: Query, *, address: str | None) -> AsyncGenerator[Answer]:
    seen, failures, begun = _Seen(query), 0, False

    def can_go_on(error: BaseException) -> bool:
        return begun and isinstance(error, Failure | KubeError) and not isinstance(error, Denied)

    def pause(attempt: tenacity.RetryCallState) -> float:
        return backoff(attempt, cap=3, failures=failures)

    async for attempt in tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(can_go_on),
        wait=pause,
    ):
        with attempt:
            try:
                seen.begin()
                async with aclosing(ask(passes, query, address=address)) as answers:
                    async for answer in answers:
                        if failures:
                            progress.note("The watch has resumed")
                        failures, begun = 0, True
                        for news in seen.news(answer):
                            yield news
            except (Failure, KubeError) as error:
                if can_go_on(error) and not failures:
                    progress.warn(f"Reconnecting, because {error}")
                failures += 1
                raise


class _Seen:
    """Keeps a digest and a UID of each object, not the object."""

    def __init__(self, query: Query) -> None:
        self._message = KINDS[query.kind].message
        self._objects: dict[_Key, tuple[str, int]] = {}
        self._unlisted: set[_Key] = set()
        self._in_doubt: set[str] = set()
        self._listed = False

    def begin(self) -> None:
        self._unlisted, self._listed = set(self._objects), False

    def news(self, answer: Answer) -> Iterator[Answer]:
        if answer.HasField("objects"):
            yield from self._changes(answer.objects)
            return
        if answer.HasField("coverage"):
            self._in_doubt = {gap.member for gap in answer.coverage.gaps}
        self._listed = self._listed or answer.HasField("listed")
        if self._listed:
            # A hub that is rebuilding its inventory does not know yet. That is no deletion.
            gone = sorted(key for key in self._unlisted if key[0] not in self._in_doubt)
            self._unlisted.difference_update(gone)
            yield from map(self._deletion, gone)
        yield answer

    def _changes(self, batch: Objects) -> Iterator[Answer]:
        member, run = batch.member, Objects(member=batch.member, stale=batch.stale)
        for data in batch.objects:
            meta = self._message.FromString(data).metadata
            key, state = (member, meta.namespace, meta.name), (meta.uid, xxh3_64_intdigest(data))
            self._unlisted.discard(key)
            before = self._objects.get(key)
            if batch.change == Objects.DELETED:
                self._objects.pop(key, None)
                change = Objects.DELETED
            elif before == state:
                continue
            else:
                if before and before[0] != meta.uid:
                    yield self._deletion(key)
                change = Objects.MODIFIED if key in self._objects else Objects.ADDED
                self._objects[key] = state
            if run.objects and run.change != change:
                yield Answer(objects=run)
                run = Objects(member=member, stale=batch.stale)
            run.change = change
            run.objects.append(data)
        if run.objects:
            yield Answer(objects=run)

    def _deletion(self, key: _Key) -> Answer:
        """Of an object that went unseen, only the name and the UID are known."""
        (member, namespace, name), (uid, _) = key, self._objects.pop(key)
        remains = self._message()
        remains.metadata.namespace, remains.metadata.name = namespace, name
        remains.metadata.uid = uid
        objects = Objects(
            member=member, change=Objects.DELETED, objects=[remains.SerializeToString()]
        )
        return Answer(objects=objects)
