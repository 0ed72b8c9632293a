"""Finds address ranges that more than one member uses. No I/O."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import NamedTuple

from muster_cli.check.runner import Finding
from muster_hub.api import MemberCluster


class _Range(NamedTuple):
    network: IPv4Network | IPv6Network
    member: str
    use: str

    def __str__(self) -> str:
        return f"{self.use} CIDR {self.network}"


def overlaps(members: Iterable[MemberCluster]) -> Iterator[Finding]:
    """At most one finding for each range, so a thousand equal ranges do not make every pair.

    Two CIDRs are either nested or apart. In order of address, widest first, each one therefore
    lies inside the last outermost range or begins a new one.
    """
    outer: _Range | None = None
    for each in sorted(_ranges(members), key=_position):
        if outer is None or each.network.network_address not in outer.network:
            outer = each
        elif each.member != outer.member:
            yield Finding(each.member, f"its {each} overlaps the {outer} of {outer.member}")


def _ranges(members: Iterable[MemberCluster]) -> Iterator[_Range]:
    for member in members:
        figures = member.status.figures
        for use, cidrs in (("pod", figures.pod_cidrs), ("service", figures.service_cidrs)):
            for cidr in cidrs:
                with suppress(ValueError):  # Status holds whatever text the member sent.
                    yield _Range(ip_network(cidr, strict=False), member.metadata.name, use)


def _position(each: _Range) -> tuple[int, int, int, str]:
    network = each.network
    return network.version, int(network.network_address), network.prefixlen, each.member
