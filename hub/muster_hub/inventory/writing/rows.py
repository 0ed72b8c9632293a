"""Turns reported objects into rows."""

import hashlib
from collections.abc import Iterable
from typing import TypeAlias

import msgspec
from google.protobuf.message import DecodeError

from muster_hub.inventory.errors import BadReport
from muster_hub.inventory.terms import Terms, anchor_of, terms_of
from muster_proto.kinds import kind_of

Row: TypeAlias = tuple[int, str, str, int, str | None, bytes]
"""As the columns of `objects`."""
TermRow: TypeAlias = tuple[str, str, str, int]


class Rows:
    """For one transaction."""

    def __init__(self, stored: set[int]) -> None:
        """`stored` are term sets that the database is known to have."""
        self._stored = stored
        self._term_sets: dict[tuple[str, Terms], int] = {}
        self.new_terms: list[TermRow] = []

    def of(self, kind: str, collection: int, batch: Iterable[bytes]) -> list[Row]:
        parse, rows = kind_of(kind).message.FromString, []
        try:
            for data in batch:
                parsed = parse(data)
                meta = parsed.metadata
                namespace, name = meta.namespace, meta.name
                if not name or "/" in name or "/" in namespace:
                    raise ValueError("it has no valid name")
                term_set = self._term_set(kind, terms_of(parsed))
                rows.append((collection, namespace, name, term_set, anchor_of(parsed), data))
        except (DecodeError, ValueError, TypeError) as error:
            raise BadReport(f"one of the {kind} is malformed: {error}") from error
        return rows

    def _term_set(self, kind: str, found: Terms) -> int:
        if (term_set := self._term_sets.get((kind, found))) is None:
            if not all(isinstance(text, str) for term in found for text in term):
                raise ValueError("a label is not UTF-8")
            # A cryptographic hash, so that no member can choose the terms of another's objects.
            digest = hashlib.blake2b(msgspec.json.encode([kind, sorted(found)])).digest()
            self._term_sets[kind, found] = term_set = int.from_bytes(digest[:8], signed=True)
            if term_set not in self._stored:
                self.new_terms += ((kind, key, value, term_set) for key, value in found)
        return term_set
