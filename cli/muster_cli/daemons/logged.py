"""Keeps a daemon's last words in the format of its log."""

from collections.abc import Iterator
from contextlib import contextmanager

import structlog
import typer

from muster_cli.errors import Failure, explained
from muster_kube.daemon import logs
from muster_kube.errors import first_of

log = structlog.get_logger()


@contextmanager
def logged() -> Iterator[None]:
    logs.configure()
    try:
        yield
    except Exception as error:
        if isinstance(cause := explained(first_of(error)), Failure):
            log.error("cannot go on", error=str(cause))
        else:
            log.exception("crashed")
        raise typer.Exit(1) from None
