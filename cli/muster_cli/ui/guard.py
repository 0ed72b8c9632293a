"""Keeps other web sites, and other users of this machine, from reading the dashboard."""

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def own_page_only(port: int) -> Middleware:
    # A browser leaves the default port out.
    suffix = "" if port == 80 else f":{port}"
    hosts = (f"127.0.0.1{suffix}", f"localhost{suffix}")

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = request.headers
        # A site that points its own name at loopback is same-origin in the browser's eyes.
        if headers.get("Host") not in hosts:
            raise web.HTTPForbidden(text=f"Open the dashboard as http://{hosts[0]}/")
        own = f"http://{headers['Host']}"
        foreign = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        # A link may be followed from anywhere: the page that it opens holds no data.
        is_link = request.path == "/" and headers.get("Sec-Fetch-Dest") == "document"
        if headers.get("Origin", own) != own or (foreign and not is_link):
            raise web.HTTPForbidden(text="Other sites may not use the dashboard")
        return await handler(request)

    return check


def require_token(request: web.Request, token: str) -> None:
    """It comes in a header, because a cookie would also go to every other port on loopback."""
    given = request.headers.get("Authorization", "").encode(errors="replace")
    if not secrets.compare_digest(given, f"Bearer {token}".encode()):
        raise web.HTTPUnauthorized(text="Open the address that muster ui printed")


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
