"""Runs a command's coroutine, and turns its failures into one line each."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Coroutine
from typing import Any

import uvloop

from muster_cli.errors import explained
from muster_kube.errors import KubeError, first_of


def run(command: Coroutine[Any, Any, None], *, until_stopped: bool = False) -> None:
    """SIGINT, SIGTERM and SIGHUP cancel it. With `until_stopped`, that is how it ends well."""
    received: list[int] = []

    async def supervised() -> None:
        task = asyncio.current_task()
        assert task

        def stop(number: int) -> None:
            # `make` passes signals on, and a second cancellation would cut the tidying short.
            if not received:
                task.cancel()
            received.append(number)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number is signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, stop, number)
        await command

    gc.freeze()
    gc.enable()
    try:
        uvloop.run(supervised())
        sys.stdout.flush()
    except BrokenPipeError:  # As in `muster get pods | head`: the reader has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except asyncio.CancelledError:
        if not until_stopped:
            raise SystemExit(128 + received[0]) from None
    except (KubeError, ExceptionGroup) as error:
        raise explained(first_of(error)) from None
