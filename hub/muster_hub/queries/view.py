"""Which members one call may see: those that it asks for, and that its caller's RBAC allows."""

import asyncio
from collections.abc import Iterable
from typing import NoReturn

import msgspec
from grpc import StatusCode

from muster_hub import rights
from muster_hub.api import MemberCluster
from muster_hub.identity.callers import check_unexpired
from muster_hub.refusal import Refusal
from muster_kube.auth.reviews import User, may
from muster_kube.cache import Cache
from muster_kube.client import Client
from muster_kube.syntax.selectors import SelectorError, matches, parse_labels
from muster_proto.certificates import Issued
from muster_proto.query_pb2 import Members

_REVIEW_SECONDS = 5
_REVIEWS_AT_ONCE = 16


class View:
    def __init__(
        self,
        client: Client,
        cache: Cache[MemberCluster],
        issued: Issued,
        asked: Members,
        *,
        kind: str,
        watch: bool,
    ) -> None:
        self._client = client
        self._cache = cache
        self._issued = issued
        self._user = msgspec.json.decode(issued.claim.subject, type=User)
        self._names = frozenset(asked.names)
        try:
            self._selector = parse_labels(asked.selector)
        except SelectorError as error:
            raise Refusal(StatusCode.INVALID_ARGUMENT, f"member selector: {error}") from error
        self._kind, self._watch = kind, watch
        self._whole_fleet = False
        self._allowed: dict[str, bool] = {}
        self._reviews = asyncio.Semaphore(_REVIEWS_AT_ONCE)

    async def open(self) -> None:
        """Someone without the right cannot tell a member that exists from one that does not."""
        self._whole_fleet = await self._may("")
        if not self._whole_fleet:
            await self._learn(self._names or self._existing())
            if denied := sorted(name for name in self._names if not self._allowed[name]):
                self._deny(denied[0])
            if not any(self._allowed.values()):
                self._deny("")
        if absent := sorted(self._names - self._existing()):
            message = f"there is no member {absent[0]!r}. List them with: muster members"
            raise Refusal(StatusCode.NOT_FOUND, message)

    def require_whole_fleet(self) -> None:
        if not self._whole_fleet:
            self._deny("")

    @property
    def is_everyone(self) -> bool:
        return self._whole_fleet and not (self._names or self._selector)

    async def members(self) -> frozenset[str]:
        names = self._names & self._existing() if self._names else self._existing()
        if self._selector:
            found = filter(None, map(self._cache.get, names))
            names = {m.metadata.name for m in found if matches(self._selector, m.metadata.labels)}
        if self._whole_fleet:
            return frozenset(names)
        await self._learn(names)
        return frozenset(name for name in names if self._allowed[name])

    async def guard(self) -> NoReturn:
        """Raises once a right that the call has used is gone."""
        while True:
            await asyncio.sleep(_REVIEW_SECONDS)
            check_unexpired(self._issued)
            held = [name for name in self._existing() if self._allowed.get(name)]
            used = [""] if self._whole_fleet else held
            for name, allowed in zip(
                used, await asyncio.gather(*map(self._may, used)), strict=True
            ):
                if not allowed:
                    self._deny(name)

    def _existing(self) -> set[str]:
        return set(self._cache.informer.encoded)

    async def _learn(self, names: Iterable[str]) -> None:
        new = [name for name in names if name not in self._allowed]
        self._allowed.update(zip(new, await asyncio.gather(*map(self._may, new)), strict=True))

    async def _may(self, member: str) -> bool:
        async with self._reviews:
            action = rights.read_inventory(self._kind, watch=self._watch, member=member)
            return await may(self._client, self._user, action)

    def _deny(self, member: str) -> NoReturn:
        action = rights.read_inventory(self._kind, watch=self._watch, member=member)
        raise Refusal(StatusCode.PERMISSION_DENIED, rights.denial(self._user, action))
