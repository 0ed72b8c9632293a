"""A relay that sees only bytes, so mutual TLS and gRPC pass through it untouched."""

import asyncio
from contextlib import suppress

from muster_cli.local.processes import free_port

_CHUNK_BYTES = 65536
_SLICES_PER_SECOND = 20


class TcpRelay:
    """Use as `async with TcpRelay(server_port) as relay`, and connect to `relay.port`.

    "Up" is from the client to the server. Read `sent_up`, `sent_down`, `opened`, `refused` and
    `open`. Set `rate` (bytes a second up, for each connection) and `target_port` at any time.
    """

    def __init__(self, target_port, *, rate=None):
        self.target_port = target_port
        self.rate = rate
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.sent_up = self.sent_down = self.opened = self.refused = 0
        self._refusing = False
        self._cut_at = None
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._connections = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", self.port)
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.refuse()
        self.cut()
        await asyncio.gather(*self._connections, return_exceptions=True)
        await self._server.wait_closed()

    @property
    def open(self):
        return len(self._connections)

    def cut(self):
        """Drops every open connection. New ones are still relayed."""
        for connection in self._connections:
            connection.cancel()

    def cut_after(self, n_bytes):
        """Cuts once, when exactly this many more bytes have gone up."""
        self._cut_at = self.sent_up + n_bytes

    def stall(self):
        """Forwards nothing either way, not even a close, until `resume`. Nothing is lost."""
        self._flowing.clear()

    def resume(self):
        self._flowing.set()

    def refuse(self, refusing=True):
        """Whether to drop new connections at once. Open ones carry on."""
        self._refusing = refusing

    def _accept(self, reader, writer):
        if self._refusing:
            self.refused += 1
            writer.transport.abort()
            return
        self.opened += 1
        connection = asyncio.create_task(self._relay(reader, writer), name="tcp relay")
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.transport.abort())

    async def _destination(self, reader, writer):
        return self.target_port

    async def _relay(self, client_reader, client_writer):
        try:
            port = await self._destination(client_reader, client_writer)
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
        except OSError:
            return
        pumps = [
            asyncio.create_task(self._pump(client_reader, writer, up=True)),
            asyncio.create_task(self._pump(reader, client_writer, up=False)),
        ]
        try:
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for pump in pumps:
                pump.cancel()
            writer.transport.abort()

    async def _pump(self, reader, writer, *, up):
        writer.transport.set_write_buffer_limits(0)  # So that what was counted has really left.
        with suppress(OSError):
            while data := await reader.read(self._chunk_size(up)):
                await self._flowing.wait()
                if up and self._cut_at is not None:
                    data = data[: self._cut_at - self.sent_up]
                writer.write(data)
                if up:
                    self.sent_up += len(data)
                else:
                    self.sent_down += len(data)
                if self._cut_at is not None and self.sent_up >= self._cut_at:
                    self._cut_at = None
                    self.cut()
                    return
                await writer.drain()
                if up and self.rate:
                    await asyncio.sleep(len(data) / self.rate)
        await self._flowing.wait()

    def _chunk_size(self, up):
        return max(1, int(self.rate / _SLICES_PER_SECOND)) if up and self.rate else _CHUNK_BYTES
