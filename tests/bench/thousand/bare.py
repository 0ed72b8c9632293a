"""The least that holds the members' streams: a gRPC server that reads heartbeats, and no more."""

import sys
from pathlib import Path

import grpc
import uvloop

from muster_proto.limits import GRPC_OPTIONS, PING_MILLISECONDS
from muster_proto.link_pb2 import FromHub
from muster_proto.link_pb2_grpc import LinkServicer, add_LinkServicer_to_server


class _Link(LinkServicer):
    async def Control(self, heartbeats, context):
        await context.write(FromHub())
        async for _ in heartbeats:
            pass


async def _serve(address, *files):
    roots, key, certificate = (Path(file).read_bytes() for file in files)
    pings = "grpc.http2.min_ping_interval_without_data_ms", PING_MILLISECONDS // 2
    server = grpc.aio.server(options=(*GRPC_OPTIONS, pings, ("grpc.so_reuseport", 0)))
    add_LinkServicer_to_server(_Link(), server)
    server.add_secure_port(address, grpc.ssl_server_credentials([(key, certificate)], roots, True))
    await server.start()
    print("serving", flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(_serve(*sys.argv[1:]))
