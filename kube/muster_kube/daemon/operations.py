"""/healthz, /readyz and /metrics."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import TYPE_CHECKING

from muster_kube.errors import ConfigError

if TYPE_CHECKING:
    from prometheus_client import Metric


@dataclass(frozen=True)
class Measure:
    """A metric as of now. It is a counter if its name ends in `_total`, and otherwise a gauge."""

    name: str
    help: str
    values: Mapping[tuple[str, ...], float]
    labels: tuple[str, ...] = ()


@asynccontextmanager
async def serving(
    address: tuple[str, int] | None,
    *,
    is_ready: Callable[[], bool],
    measure: Callable[[], Iterable[Measure]],
) -> AsyncIterator[None]:
    """Served by the event loop itself, so that one which is stuck fails its liveness probe."""
    if address is None:
        yield
        return

    from aiohttp import web  # Imported on use, like prometheus_client, to keep start-up short.
    from aiohttp.http import HttpProcessingError

    async def respond(request: web.BaseRequest) -> web.Response:
        if request.path == "/metrics":
            return web.Response(body=_exposition(measure), headers=_TEXT)
        if request.path == "/readyz" and not is_ready():
            return web.Response(status=HTTPStatus.SERVICE_UNAVAILABLE, text="not ready\n")
        if request.path in ("/healthz", "/readyz"):
            return web.Response(text="ok\n")
        return web.Response(status=HTTPStatus.NOT_FOUND)

    def is_our_fault(record: logging.LogRecord) -> bool:
        """aiohttp quotes a malformed request, which anyone can send and which may hold a token."""
        return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))

    logger = logging.getLogger(__name__)
    logger.addFilter(is_our_fault)
    server = web.Server(respond, access_log=None, logger=logger)
    runner = web.ServerRunner(server, shutdown_timeout=1)
    await runner.setup()
    try:
        host, port = address
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            message = f"cannot listen on {host}:{port}. Choose another --metrics-listen"
            raise ConfigError(message) from error
        yield
    finally:
        await runner.cleanup()


_TEXT = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}


def _exposition(measure: Callable[[], Iterable[Measure]]) -> bytes:
    from prometheus_client import PROCESS_COLLECTOR, generate_latest
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    class Collector:
        def collect(self) -> "Iterator[Metric]":
            yield from PROCESS_COLLECTOR.collect()
            tasks = Measure("muster_tasks", "Unfinished tasks", {(): len(asyncio.all_tasks())})
            for each in (tasks, *measure()):
                family = CounterMetricFamily if each.name.endswith("_total") else GaugeMetricFamily
                metric = family(each.name, each.help, labels=each.labels)
                for labels, value in each.values.items():
                    metric.add_metric(labels, value)
                yield metric

    return generate_latest(Collector())
