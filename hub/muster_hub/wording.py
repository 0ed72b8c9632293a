"""Pieces of the messages in conditions and errors."""

from collections.abc import Sequence


def some(names: Sequence[str], *, at_most: int) -> str:
    more = len(names) - at_most
    return ", ".join(names[:at_most]) + (f" and {more} more" if more > 0 else "")


def sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."
