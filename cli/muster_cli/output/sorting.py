"""`--sort-by`. Objects wait in a temporary database, which moves to disk once it is large."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from muster_cli.output.documents import Document
from muster_kube.syntax.quantities import parse_quantity

_STEP = r"\.(?P<key>(?:\\\.|[^.\[\]{}\s])+)|\[(?P<index>-?[0-9]{1,9})\]|\['(?P<quoted>[^']+)'\]"


class Path:
    """The part of JSONPath that names one value: `.status.containerStatuses[0].restartCount`."""

    def __init__(self, text: str) -> None:
        self.text = text
        dotted = "." + text.removeprefix("{").removesuffix("}").removeprefix(".")
        if not re.fullmatch(f"(?:{_STEP})+", dotted):
            raise ValueError(f"{text!r} is not the path of one field, such as .metadata.name")
        self._steps = [
            int(step["index"])
            if step["index"]
            else step["quoted"] or step["key"].replace("\\.", ".")
            for step in re.finditer(_STEP, dotted)
        ]

    def key(self, document: Document) -> float | str | None:
        """As for kubectl: numbers and quantities by size, and other text letter by letter."""
        value: Any = document
        try:
            for step in self._steps:
                value = value[step]
        except (LookupError, TypeError):
            return None
        if isinstance(value, int | float):
            return float(value)
        with suppress(ValueError):
            return float(parse_quantity(str(value)))
        return str(value)


class Sorter:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE rows (key, member, stale, data)")

    def add(self, rows: Iterable[tuple[float | str | None, str, bool, bytes]]) -> None:
        self._db.executemany("INSERT INTO rows VALUES (?, ?, ?, ?)", rows)

    @property
    def has_no_keys(self) -> bool:
        """Whether there are rows, and the path led nowhere in all of them."""
        rows, keys = self._db.execute("SELECT count(*), count(key) FROM rows").fetchone()
        return bool(rows and not keys)

    def __iter__(self) -> Iterator[tuple[str, bool, bytes]]:
        rows = self._db.execute("SELECT member, stale, data FROM rows ORDER BY key, rowid")
        return ((member, bool(stale), data) for member, stale, data in rows)

    def close(self) -> None:
        self._db.close()
