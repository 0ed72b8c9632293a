"""Reads what passes inside mutual TLS, with the keys of both ends."""

import asyncio
import contextlib
import ssl
from datetime import UTC, datetime, timedelta

from muster_cli.local.processes import free_port
from muster_proto.channel import HUB_SERVER_NAME


@contextlib.asynccontextmanager
async def tapped(fleet, member):
    """Routes an enrolled member's new connections through a tap. Yields what it has sent, plain."""
    authority, held = await fleet.hub.authority(), await member.membership()
    serving = authority.issue_serving(now=datetime.now(UTC), lifetime=timedelta(hours=1))
    down = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    up = ssl.create_default_context(cadata=held.authorities)
    up.verify_flags &= ~ssl.VERIFY_X509_STRICT
    for context, pem in ((down, b"".join(serving)), (up, (held.key + held.certificate).encode())):
        (file := fleet.directory / "tap.pem").write_bytes(pem)
        context.load_cert_chain(file)
        context.set_alpn_protocols(["h2"])
    sent = bytearray()

    async def pump(reader, writer, record):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                record += data
                writer.write(data)

    async def accept(reader, writer):
        hub = await asyncio.open_connection(
            "127.0.0.1", fleet.hub.port, ssl=up, server_hostname=HUB_SERVER_NAME
        )
        await asyncio.gather(pump(reader, hub[1], sent), pump(hub[0], writer, bytearray()))

    server = await asyncio.start_server(accept, "127.0.0.1", port := free_port(), ssl=down)
    fleet.relay.target_port = port
    try:
        yield sent
    finally:
        fleet.relay.target_port = fleet.hub.port
        fleet.relay.cut()
        server.close()
