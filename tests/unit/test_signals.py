"""A signal that comes at a bad moment."""

import asyncio
import signal
import subprocess
import sys
from types import SimpleNamespace

import grpc
import pytest

from muster_member.session import Session

SIGNALLED = """
import os, sys
from muster_cli.__main__ import main

def hook(event, args):
    if event == "import" and args[0] == {module!r}:
        os.kill(os.getpid(), {number})

sys.addaudithook(hook)
main()
"""


@pytest.mark.parametrize(
    ("line", "module", "number", "code"),
    [
        ("hub run", "typer", signal.SIGTERM, 0),
        ("--context edge member run", "aiohttp", signal.SIGTERM, 0),
        ("members", "typer", signal.SIGTERM, -signal.SIGTERM),
    ],
)
def test_only_a_daemon_that_is_stopped_early_ends_well(line, module, number, code):
    script = SIGNALLED.format(module=module, number=int(number))
    result = subprocess.run([sys.executable, "-c", script, *line.split()], capture_output=True)
    assert (result.returncode, result.stderr) == (code, b"")


async def test_an_agent_stops_even_if_its_link_fails_at_that_moment():
    began = asyncio.Event()

    class Failing(Session):
        async def _converse(self, hub, hello):
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                raise EOFError

    session = Failing(SimpleNamespace(objects=None), None, None, address="")
    async with grpc.aio.insecure_channel("127.0.0.1:1") as unused:
        running = asyncio.create_task(session.run(unused, None, until=asyncio.Event()))
        await began.wait()
        running.cancel()
        await asyncio.wait([running])
    assert running.cancelled()
