"""The client end of mutual TLS to the hub."""

import re
from dataclasses import dataclass, field

import grpc

from muster_proto.limits import GRPC_OPTIONS, PING_MILLISECONDS
from muster_proto.proxies import proxy_for

# The name in the hub's certificate, and the SNI. Being fixed, it lets the hub's address change.
HUB_SERVER_NAME = "hub.muster.internal"

_ADDRESS = re.compile(r"(?:[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\]):(?P<port>[0-9]{1,5})")


@dataclass(frozen=True, kw_only=True)
class Pass:
    """All that it takes to reach the hub. Certificates and the key are PEM."""

    addresses: tuple[str, ...]
    authorities: bytes
    certificate: bytes
    key: bytes = field(repr=False)

    def channel(self, address: str) -> grpc.aio.Channel:
        """A channel keeps the certificate that it was built with, so build one per connection."""
        host, _, port = address.rpartition(":")
        proxy = proxy_for(host.strip("[]"), int(port))
        return grpc.aio.secure_channel(
            f"dns:///{address}",
            grpc.ssl_channel_credentials(self.authorities, self.key, self.certificate),
            options=(
                *GRPC_OPTIONS,
                ("grpc.http_proxy", proxy) if proxy else ("grpc.enable_http_proxy", 0),
                ("grpc.keepalive_time_ms", PING_MILLISECONDS),
                ("grpc.ssl_target_name_override", HUB_SERVER_NAME),
                # A shared pool would carry the last channel's backoff over to this one.
                ("grpc.use_local_subchannel_pool", 1),
                ("grpc.enable_retries", 0),
                ("grpc.service_config_disable_resolution", 1),
            ),
        )


def check_address(address: str) -> str:
    match = _ADDRESS.fullmatch(address)
    if not match or not 0 < int(match["port"]) < 2**16:
        raise ValueError(f"{address!r} is not HOST:PORT, such as hub.example.com:7443")
    return address
