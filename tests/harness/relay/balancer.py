"""One address in front of several servers, as a Service is."""

import asyncio
import itertools
from dataclasses import dataclass

import psutil

from tests.harness.relay.tcp import TcpRelay


@dataclass
class _Flow:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    port: int
    task: asyncio.Task
    stranded: bool = False


class Balancer(TcpRelay):
    """New connections go to each of `ports` in turn, alive or not. Set it at any time."""

    def __init__(self):
        super().__init__(None)
        self.ports = []
        self._turns = itertools.count()
        self._flows = []

    def ports_of(self, process):
        """Where its open connections lead."""
        return {flow.port for flow in self._flows_of(process)}

    def cut_off(self, process):
        for flow in self._flows_of(process):
            flow.task.cancel()

    def strand(self, process):
        """Drops its connections, and lets the servers believe that they are still open."""
        for flow in self._flows_of(process):
            flow.stranded = True
            flow.writer.transport.abort()

    def _flows_of(self, process):
        own = {each.laddr.port for each in psutil.Process(process.pid).net_connections("tcp")}
        live = (flow for flow in self._flows if not flow.stranded)
        return [flow for flow in live if flow.writer.get_extra_info("peername")[1] in own]

    async def _destination(self, reader, writer):
        port = self.ports[next(self._turns) % len(self.ports)]
        flow = _Flow(reader, writer, port, asyncio.current_task())
        self._flows.append(flow)
        flow.task.add_done_callback(lambda _: self._flows.remove(flow))
        return port

    async def _pump(self, reader, writer, *, up):
        await super()._pump(reader, writer, up=up)
        if any(f.stranded and (f.reader is reader or f.writer is writer) for f in self._flows):
            await asyncio.Future()
