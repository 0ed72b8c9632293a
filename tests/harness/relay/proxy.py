"""An HTTP proxy that resolves names from a table of its own, and only ever to loopback."""

import asyncio

from tests.harness.relay.tcp import TcpRelay


class ConnectProxy(TcpRelay):
    """`routes` maps HOST:PORT to a loopback port. `asked` has every HOST:PORT that was wanted."""

    def __init__(self):
        super().__init__(target_port=None)
        self.routes = {}
        self.asked = []
        self.url = f"http://{self.address}"

    async def _destination(self, reader, writer):
        try:
            head = await reader.readuntil(b"\r\n\r\n")
        except asyncio.IncompleteReadError as error:
            raise ConnectionResetError from error
        self.asked.append(wanted := head.decode().split()[1])
        if wanted not in self.routes:
            writer.write(b"HTTP/1.1 502 No such host\r\nContent-Length: 0\r\n\r\n")
            raise ConnectionRefusedError
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return self.routes[wanted]
