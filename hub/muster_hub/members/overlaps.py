"""Finds address ranges that more than one member uses. No I/O."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import NamedTuple


class _Range(NamedTuple):
    network: IPv4Network | IPv6Network
    member: str
    use: str

    def __str__(self) -> str:
        return f"{self.use} CIDR {self.network}"


def overlaps(cidrs: Iterable[tuple[str, str, str]]) -> Iterator[tuple[str, str]]:
    """From a member, a use and a CIDR each, to a member and what is wrong with it.

    There is at most one finding for each range, so a thousand equal ones do not make every pair.
    Two CIDRs are either nested or apart. In order of address, widest first, each one therefore
    lies inside the last outermost range or begins a new one.
    """
    outer: _Range | None = None
    for each in sorted(_ranges(cidrs), key=_position):
        if outer is None or each.network.network_address not in outer.network:
            outer = each
        elif each.member != outer.member:
            yield each.member, f"its {each} overlaps the {outer} of {outer.member}"


def _ranges(cidrs: Iterable[tuple[str, str, str]]) -> Iterator[_Range]:
    for member, use, cidr in cidrs:
        with suppress(ValueError):  # It is whatever text the member sent.
            yield _Range(ip_network(cidr, strict=False), member, use)


def _position(each: _Range) -> tuple[int, int, int, str]:
    network = each.network
    return network.version, int(network.network_address), network.prefixlen, each.member
