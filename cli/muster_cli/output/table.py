"""An aligned table that is printed while its rows still arrive."""

from collections.abc import Iterable
from typing import TextIO

from muster_cli.output.text import printable

BUFFERED_ROWS = 1000
_GAP = "   "


class Table:
    """Rows wait until `flush`, or until BUFFERED_ROWS of them have gathered.

    A column can widen from one flush to the next but never narrows, so a watch soon settles.
    """

    def __init__(self, headers: Iterable[str], out: TextIO, show_headers: bool = True) -> None:
        cells = list(map(printable, headers))
        self._out = out
        self._widths = [0] * len(cells)
        self._unprinted_header = [cells] if show_headers else []
        self._rows: list[list[str]] = []

    def add(self, row: Iterable[str | bytes]) -> None:
        self._rows.append(list(map(printable, row)))
        if len(self._rows) >= BUFFERED_ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._rows:
            return
        rows = self._unprinted_header + self._rows
        self._unprinted_header, self._rows = [], []
        self._widths = [
            max(width, *map(len, column))
            for width, column in zip(self._widths, zip(*rows, strict=True), strict=True)
        ]
        lines = (_GAP.join(map(str.ljust, row, self._widths)).rstrip(" ") for row in rows)
        self._out.write("\n".join(lines) + "\n")
        self._out.flush()
