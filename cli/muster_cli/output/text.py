"""Values from clusters, as text for a terminal."""

from collections.abc import Mapping, Sequence

SAMPLE_SIZE = 3

_MINUTE = 60
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR
_YEAR = 365 * _DAY

_SUFFIXES = {1: "s", _MINUTE: "m", _HOUR: "h", _DAY: "d", _YEAR: "y"}
# Below each limit: the unit, and the finer unit of the remainder if that is shown too.
_PRECISIONS = (
    (2 * _MINUTE, 1, None),
    (10 * _MINUTE, _MINUTE, 1),
    (3 * _HOUR, _MINUTE, None),
    (8 * _HOUR, _HOUR, _MINUTE),
    (2 * _DAY, _HOUR, None),
    (8 * _DAY, _DAY, _HOUR),
    (2 * _YEAR, _DAY, None),
    (8 * _YEAR, _YEAR, _DAY),
)


def printable(text: str | bytes) -> str:
    """One line that cannot move the cursor, recolour the screen or reorder what surrounds it.

    It takes bytes because protobuf yields them for a string that is not UTF-8.
    Backslashes are kept, so applying it twice changes nothing more.
    """
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def pairs(mapping: Mapping[str, str]) -> list[str]:
    # Protobuf cannot look up a key that is not UTF-8, and no API server accepts one.
    return sorted(f"{key}={printable(mapping[key])}" for key in mapping if isinstance(key, str))


def sampled(items: Sequence[str], total: int, size: int = SAMPLE_SIZE) -> str:
    text = ",".join(map(printable, items[:size]))
    return f"{text} + {total - size} more..." if total > size else text


def age(seconds: float) -> str:
    """A duration in kubectl's words. Like kubectl, it forgives a clock that is a second ahead."""
    if seconds <= -2:
        return "<invalid>"
    whole = max(int(seconds), 0)
    for limit, unit, finer in _PRECISIONS:
        if whole < limit:
            text = f"{whole // unit}{_SUFFIXES[unit]}"
            if finer and (rest := whole % unit // finer):
                return f"{text}{rest}{_SUFFIXES[finer]}"
            return text
    return f"{whole // _YEAR}y"
