"""The one etcd that all local clusters share."""

import asyncio
from pathlib import Path

from muster_cli.local.pki import Authority
from muster_cli.local.processes import Processes, free_port
from muster_cli.local.startup import until_ready


class Etcd:
    """Starts at once. It demands a client certificate, because all users share loopback."""

    def __init__(self, program: Path, folder: Path, processes: Processes) -> None:
        folder.mkdir()
        authority = Authority("etcd", folder)
        pair = authority.issue("etcd")
        self._port = free_port()
        clients, peers = f"https://127.0.0.1:{self._port}", f"https://127.0.0.1:{free_port()}"
        tls = [
            f"cert-file={pair.certificate}",
            f"key-file={pair.key}",
            f"trusted-ca-file={authority.certificate}",
            "client-cert-auth",
        ]
        flags = [
            f"--data-dir={folder / 'data'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            *(f"--{side}{flag}" for side in ("", "peer-") for flag in tls),
            "--logger=zap",
            "--log-level=warn",
            "--enable-grpc-gateway=false",
            f"--quota-backend-bytes={8 * 2**30}",
            "--unsafe-no-fsync",  # The data is thrown away at the next start.
            "--heartbeat-interval=20",  # A lone member still waits out its election.
            "--election-timeout=100",
        ]
        self.process = processes.start("etcd", [program, *flags], env={})
        self.api_server_flags = [
            f"--etcd-servers={clients}",
            f"--etcd-cafile={authority.certificate}",
            f"--etcd-certfile={pair.certificate}",
            f"--etcd-keyfile={pair.key}",
        ]

    async def until_listening(self) -> None:
        """An API server that finds the port closed waits a whole second before it tries again."""
        await until_ready(self._listens, self.process)

    async def _listens(self) -> bool:
        try:
            _, writer = await asyncio.open_connection("127.0.0.1", self._port)
        except OSError:
            return False
        writer.close()
        return True
