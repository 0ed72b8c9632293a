"""The HTTP server. Static files hold no data, so only the feeds need the token."""

import os
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from muster_cli.client import Failure, Fleet
from muster_cli.ui import events, guard
from muster_cli.ui.routes import VIEWS

_HOST = "127.0.0.1"
_STATIC = Path(__file__).with_name("static")
# The system's own table may call a module plain text, which browsers refuse to run.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
# Feeds never finish by themselves, so there is nothing to wait for.
_SHUTDOWN_SECONDS = 0.1


@asynccontextmanager
async def serving(fleet: Fleet, port: int) -> AsyncIterator[str]:
    """Yields the address to open. A browser never sends its fragment, which has the token."""
    token = secrets.token_urlsafe(32)
    with _listen(port) as listener:
        port = listener.getsockname()[1]
        runner = web.AppRunner(
            _application(fleet, port, token),
            access_log=None,
            handler_cancellation=True,
            shutdown_timeout=_SHUTDOWN_SECONDS,
        )
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield f"http://{_HOST}:{port}/#token={token}"
        finally:
            await runner.cleanup()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise Failure(f"cannot listen on {_HOST}:{port}: {cause}. Pass another --port") from error


def _application(fleet: Fleet, port: int, token: str) -> web.Application:
    def streaming(feed: events.Feed) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            guard.require_token(request, token)
            return await events.respond(feed, fleet, request)

        return handle

    app = web.Application(middlewares=[guard.own_page_only(port)])
    app.on_response_prepare.append(guard.add_headers)
    for name, feed in VIEWS.items():
        app.router.add_get(f"/api/{name}", streaming(feed), allow_head=False)
    app.router.add_get("/views.js", _constant(_views_module().encode(), _TYPES[".js"]))
    for file in _STATIC.rglob("*"):
        if file.suffix in _TYPES:
            path = f"/{file.relative_to(_STATIC).as_posix()}".removesuffix("index.html")
            app.router.add_get(path, _constant(file.read_bytes(), _TYPES[file.suffix]))
    return app


def _views_module() -> str:
    imports = "".join(f'import * as {name} from "./views/{name}.js";\n' for name in VIEWS)
    return f"{imports}export const views = new Map(Object.entries({{ {', '.join(VIEWS)} }}));\n"


def _constant(body: bytes, content_type: str) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    return handle
