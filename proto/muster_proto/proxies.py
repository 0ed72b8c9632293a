"""Which proxy the environment names for a TLS connection, by the rules of Go and so of kubectl.

gRPC's own rules ignore the upper-case variables, and neither they nor Python's spare loopback.
"""

import os
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit


def proxy_for(host: str, port: int) -> str | None:
    proxy, host = _variable("HTTPS_PROXY"), host.lower()
    address = _address(host)
    if not proxy or host == "localhost" or (address and address.is_loopback):
        return None
    entries = (entry.strip() for entry in _variable("NO_PROXY").lower().split(","))
    if any(_covers(entry, host, port) for entry in entries if entry):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    address = _address(host)
    try:
        if "/" in entry or _address(entry):
            return address is not None and address in ip_network(entry, strict=False)
        parts = urlsplit(f"//{entry}")
        if not parts.hostname or parts.port not in (None, port):
            return False
    except ValueError:
        return False
    if address:
        return address == _address(parts.hostname)
    # A leading dot leaves the domain itself out.
    domain = parts.hostname.removeprefix("*")
    return host == domain or host.endswith("." + domain.removeprefix("."))


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
