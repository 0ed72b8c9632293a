"""A signal that comes while a command is still importing."""

import signal
import subprocess
import sys

import pytest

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
