"""The parts of what `describe` prints."""

import sys
from collections.abc import Mapping, Sequence

from muster_cli.output.table import Table
from muster_cli.output.text import printable


def print_fields(fields: Mapping[str, str]) -> None:
    for field, value in fields.items():
        print(f"{field + ':':17}{printable(value or '<none>')}")


def print_section(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print()
    table = Table(headers, sys.stdout)
    for row in rows:
        table.add(row)
    table.flush()
