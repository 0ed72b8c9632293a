"""Relays on loopback that sit between two real programs and break what passes between them."""

from tests.harness.relay.api import ApiRelay
from tests.harness.relay.balancer import Balancer
from tests.harness.relay.proxy import ConnectProxy
from tests.harness.relay.requests import Request, is_later_page, is_list, is_watch, resource
from tests.harness.relay.tcp import TcpRelay

__all__ = [
    "ApiRelay",
    "Balancer",
    "ConnectProxy",
    "Request",
    "TcpRelay",
    "is_later_page",
    "is_list",
    "is_watch",
    "resource",
]
