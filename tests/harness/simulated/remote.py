"""Runs a `Crowd` in a process of its own, so that its CPU is known and it delays no observer."""

import asyncio
import contextlib
import gc
import itertools
import logging
import os
import pickle
import resource
import socket
import sys
from functools import partial
from pathlib import Path

import structlog
import uvloop

from tests.harness.simulated.crowd import Crowd

_ROOT = Path(__file__).parents[3]


class Remote:
    """Any other attribute is a method of `Crowd`. Calls may overlap."""

    def __init__(self, names, pid, writer):
        self.names = names
        self.pid = pid
        self._writer = writer
        self._numbers = itertools.count()
        self._answers = {}

    def __getattr__(self, method):
        getattr(Crowd, method)
        return partial(self._call, method)

    async def _call(self, method, *args, **options):
        if self._writer.is_closing():
            raise RuntimeError("the simulated members have ended")
        number = next(self._numbers)
        answer = self._answers[number] = asyncio.get_running_loop().create_future()
        _send(self._writer, (number, method, args, options))
        return await answer

    async def _listen(self, reader):
        async for number, result in _messages(reader):
            if not (answer := self._answers.pop(number)).done():
                answer.set_result(result)
        self._writer.close()
        for answer in self._answers.values():
            if not answer.done():
                answer.set_exception(RuntimeError("the simulated members have ended"))


@contextlib.asynccontextmanager
async def simulated(shape, names, *, seed=0):
    """Yields when every object is built, with no agent started."""
    # Each member is a connection here and one in the hub, which inherits this if it starts later.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    ours, theirs = socket.socketpair()
    with theirs:
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-c",
            f"from {__name__} import main; main()",
            stdin=theirs,
            cwd=_ROOT,
            env={"GRPC_VERBOSITY": "ERROR", **os.environ},  # Or each logs that the hub has gone.
            start_new_session=True,
        )
    reader, writer = await asyncio.open_connection(sock=ours)
    remote = Remote(list(names), process.pid, writer)
    listening = asyncio.create_task(remote._listen(reader))
    try:
        _send(writer, (shape, remote.names, seed))
        await remote.connected()
        yield remote
    finally:
        listening.cancel()
        writer.close()
        if process.returncode is None:
            process.kill()
        await process.wait()


def _send(writer, message):
    data = pickle.dumps(message)
    writer.writelines((len(data).to_bytes(8), data))


async def _messages(reader):
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            size = int.from_bytes(await reader.readexactly(8))
            yield pickle.loads(await reader.readexactly(size))


async def _serve():
    reader, writer = await asyncio.open_connection(sock=socket.socket(fileno=sys.stdin.fileno()))
    messages = _messages(reader)

    async def answer(number, method, args, options):
        _send(writer, (number, await getattr(crowd, method)(*args, **options)))

    async with asyncio.TaskGroup() as tasks:
        gc.disable()
        crowd = Crowd(*await anext(messages), tasks)
        gc.freeze()
        # A full collection among a thousand agents would show as the hub's delay.
        gc.set_threshold(50_000, 20, 100)
        gc.enable()
        async for call in messages:
            tasks.create_task(answer(*call))
        sys.exit()  # Its starter is gone.


def main():
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    uvloop.run(_serve())
