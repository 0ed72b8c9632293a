"""Where the hub and its database write, and two real ways to make those writes fail."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from muster_cli.local.processes import Process


@dataclass(frozen=True)
class Disk:
    path: Path
    is_mounted: bool

    def full(self, writers: Sequence[Process]) -> contextlib.AbstractAsyncContextManager[None]:
        return _filled(self.path) if self.is_mounted else _limited(writers)


@contextlib.contextmanager
def disk(*, mount: bool) -> Iterator[Disk]:
    """A plain folder if this user may not mount."""
    with tempfile.TemporaryDirectory(prefix="muster-disk-") as path:
        Path(path).chmod(0o711)  # PostgreSQL may run as another user.
        command = "mount", "-t", "tmpfs", "-o", "size=512m,mode=711", "tmpfs", path
        is_mounted = mount and subprocess.run(command, capture_output=True).returncode == 0
        try:
            yield Disk(Path(path), is_mounted)
        finally:
            if is_mounted:
                subprocess.run(("umount", path), check=True)


@contextlib.asynccontextmanager
async def _filled(path: Path) -> AsyncIterator[None]:
    with tempfile.TemporaryFile(dir=path) as ballast:

        def fill() -> None:
            while free := shutil.disk_usage(path).free:
                end = os.fstat(ballast.fileno()).st_size
                with contextlib.suppress(OSError):  # Another writer has taken some of it.
                    os.posix_fallocate(ballast.fileno(), end, min(free, 2**25))

        await asyncio.to_thread(fill)
        yield


@contextlib.asynccontextmanager
async def _limited(writers: Sequence[Process]) -> AsyncIterator[None]:
    before = {}
    try:
        for writer in writers:
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(writer.pid)
                _, hard = before[process] = process.rlimit(psutil.RLIMIT_FSIZE)
                process.rlimit(psutil.RLIMIT_FSIZE, (0, hard))
        yield
    finally:
        for process, limits in before.items():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.rlimit(psutil.RLIMIT_FSIZE, limits)
