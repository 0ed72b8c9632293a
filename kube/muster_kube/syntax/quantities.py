"""Quantities as Kubernetes writes them: 250m, 1.5Gi, 2e3."""

import math
import re
from fractions import Fraction
from functools import lru_cache

_QUANTITY = re.compile(
    r"(?P<number>[-+]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30}))"
    r"(?:(?P<suffix>[KMGTPE]i|[numkMGTPE])|[eE](?P<exponent>[-+]?[0-9]{1,2}))?"
)
_DECIMAL = {s: Fraction(1000) ** power for power, s in enumerate("num kMGTPE", start=-3)}
_BINARY = {f"{s}i": Fraction(1024) ** power for power, s in enumerate("KMGTPE", start=1)}
_FACTORS = _DECIMAL | _BINARY


def parse_quantity(text: str) -> Fraction:
    match = _QUANTITY.fullmatch(text)
    if match is None:
        raise ValueError(f"{text[:64]!r} is not a quantity, such as 250m or 2Gi")
    factor = _FACTORS.get(match["suffix"]) or Fraction(10) ** int(match["exponent"] or 0)
    return Fraction(match["number"]) * factor


@lru_cache(maxsize=4096)
def amount_of(resource: str, quantity: str) -> int:
    """In the scheduler's units, rounded up: millicores of cpu, and whole ones of the rest."""
    return math.ceil(parse_quantity(quantity) * (1000 if resource == "cpu" else 1))


def quantity_of(resource: str, amount: int) -> str:
    """Exact, and as short as that allows."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    for suffix, factor in reversed(_BINARY.items()) if amount and is_bytes(resource) else ():
        if amount % factor == 0:
            return f"{amount // factor}{suffix}"
    return str(amount)


def is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
