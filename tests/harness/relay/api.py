"""An HTTPS relay in front of a real API server, which records requests and injects faults."""

import asyncio
import base64
import itertools
import json
import ssl
import time

import aiohttp
import yaml
from aiohttp import web
from yarl import URL

from muster_cli.files import write_private
from muster_cli.local.processes import free_port
from muster_kube.wire import JSON, PROTOBUF
from tests.harness.relay import statuses
from tests.harness.relay.requests import Request, is_watch

_HEADERS_UP = ("Accept", "Authorization", "Content-Type", "User-Agent")
_HEADERS_DOWN = ("Content-Type", "Retry-After", "Warning")
_ODD_SIZES = (1, 2, 3, 7, 61, 1, 509, 5, 4093)


class Rule:
    """A fault in force. `hits` counts the requests that it has caught, `stalled` the answers."""

    def __init__(self, when, times, *, intercept=None, distort=None):
        self.hits = 0
        self.stalled = 0
        self._when = when
        self._times = times
        self._intercept = intercept
        self._distort = distort
        self._released = asyncio.Event()

    def release(self):
        """Ends the fault. Whatever it holds or stalls goes on from where it stopped."""
        self._released.set()

    def _catches(self, request):
        if self._released.is_set() or self.hits == self._times:
            return False
        caught = all(matches(request) for matches in self._when)
        self.hits += caught
        return caught


class _Cut(Exception):
    """The connection must close before the body is complete."""


class ApiRelay:
    """Use as `async with ApiRelay(cluster) as relay`, with a kubeconfig from `relay.kubeconfig`.

    Each fault takes predicates, all of which a request must satisfy, and returns a `Rule`. It
    catches the next `times` such requests, or all until it is released. Rules apply in order:

        rule = relay.answer(500, resource("pods"), is_later_page, times=1)
        await eventually(lambda: rule.hits)
    """

    def __init__(self, cluster):
        self.port = free_port()
        self.server = f"https://127.0.0.1:{self.port}"
        self.requests = []
        self._identity = cluster
        self._rules = []
        self._routes = []
        self._exchanges = set()
        self.retarget(cluster)

    async def __aenter__(self):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._identity.serving_certificate, self._identity.serving_key)
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            headers={"Accept-Encoding": "identity"},
        )
        app = web.Application(client_max_size=2**24)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=tls).start()
        return self

    async def __aexit__(self, *_):
        for exchange in self._exchanges:
            exchange.cut()
        await self._runner.cleanup()
        await self._http.close()

    def kubeconfig(self, source, destination):
        """Copies a token kubeconfig with one context, pointed at the relay. Returns the copy."""
        config = yaml.safe_load(source.read_text())
        [entry] = config["clusters"]
        authority = base64.b64encode(self._identity.ca_pem).decode()
        entry["cluster"] = {"server": self.server, "certificate-authority-data": authority}
        return write_private(destination, json.dumps(config).encode())

    def retarget(self, cluster, *when, token=None):
        """Cuts what is open and relays to `cluster`. Clients see the same address and CA.

        Another cluster does not know their tokens, so give a `token` to send in their place. With
        predicates, other requests go where they went before.
        """
        trust = ssl.create_default_context(cadata=cluster.ca_pem.decode())
        credentials = {"Authorization": f"Bearer {token}"} if token else {}
        self._routes.insert(0, (when, cluster.server, trust, credentials))
        for exchange in self._exchanges:
            exchange.cut()

    def seen(self, *when):
        """The requests so far that satisfy all the predicates."""
        return [request for request in self.requests if all(test(request) for test in when)]

    def watches(self, *when):
        """The requests of the watches that are streaming now."""
        return [exchange.request for exchange in self._watches(when)]

    def answer(self, code, *when, times=None, message=None, retry_after=None):
        """Fails with this HTTP status and a Status body."""

        async def intercept(request):
            headers = {"Content-Type": statuses.content_type(request)}
            if retry_after is not None:
                headers["Retry-After"] = str(retry_after)
            body = statuses.status(request, code, message=message, retry_after=retry_after)
            return web.Response(status=code, body=body, headers=headers)

        return self._add(when, times, intercept=intercept)

    def answer_bytes(self, body, *when, times=None, code=200, content_type=JSON):
        """Answers with exactly these bytes."""

        async def intercept(_):
            return web.Response(status=code, body=body, headers={"Content-Type": content_type})

        return self._add(when, times, intercept=intercept)

    def expire(self, *when, times=None):
        """Answers a new watch with 200, an ERROR event of code 410, and the end of the stream."""

        async def intercept(request):
            headers = {"Content-Type": statuses.content_type(request, stream=True)}
            return web.Response(body=statuses.expired_event(request), headers=headers)

        return self._add((is_watch, *when), times, intercept=intercept)

    def hold(self, *when, times=None):
        """Neither forwards nor answers until the rule is released."""

        async def intercept(_):
            await rule._released.wait()

        rule = self._add(when, times, intercept=intercept)
        return rule

    def cut_body(self, n_bytes, *when, times=None):
        """Closes the connection after this much of the body, or just before a shorter one ends."""

        async def distort(chunks):
            left = n_bytes
            while left and (chunk := await anext(chunks, None)):
                yield chunk[:left]
                left -= min(left, len(chunk))
            raise _Cut

        return self._add(when, times, distort=distort)

    def stall(self, *when, times=None, after=0):
        """Sends the headers and `after` bytes of the body, then nothing until released."""

        async def distort(chunks):
            left, rest = after, b""
            while left and (chunk := await anext(chunks, None)):
                yield chunk[:left]
                left, rest = left - min(left, len(chunk)), chunk[left:]
            rule.stalled += 1
            await rule._released.wait()
            if rest:
                yield rest
            async for chunk in chunks:
                yield chunk

        rule = self._add(when, times, distort=distort)
        return rule

    def rechunk(self, *when, times=None, sizes=_ODD_SIZES):
        """Sends the body in pieces that split length prefixes and multi-byte characters."""

        async def distort(chunks):
            lengths = itertools.cycle(sizes)
            async for chunk in chunks:
                start = 0
                while piece := chunk[start : start + next(lengths)]:
                    yield piece
                    start += len(piece)
                    await asyncio.sleep(0)  # Lets a client on this loop read the piece alone.

        return self._add(when, times, distort=distort)

    def clear(self):
        """Releases every rule."""
        while self._rules:
            self._rules.pop().release()

    def cut_watches(self, *when):
        """Drops the connections of open watches. Like the next two, returns how many it found."""
        return self._each_watch(when, _Exchange.cut)

    def stall_watches(self, *when):
        """Open watches send nothing more, and never end unless their client hangs up."""
        return self._each_watch(when, _Exchange.stall)

    def expire_watches(self, *when):
        """Open watches end with an ERROR event of code 410, even if they were stalled."""
        return self._each_watch(when, _Exchange.expire)

    def _add(self, when, times, **fault):
        self._rules.append(Rule(when, times, **fault))
        return self._rules[-1]

    def _watches(self, when):
        return [
            exchange
            for exchange in self._exchanges
            if exchange.streaming and all(test(exchange.request) for test in (is_watch, *when))
        ]

    def _each_watch(self, when, act):
        watches = self._watches(when)
        for watch in watches:
            act(watch)
        return len(watches)

    async def _handle(self, incoming):
        exchange = _Exchange(incoming)
        self.requests.append(exchange.request)
        self._exchanges.add(exchange)
        try:
            distortions = []
            for rule in list(self._rules):
                if not rule._catches(exchange.request):
                    continue
                if rule._distort:
                    distortions.append(rule._distort)
                elif (response := await rule._intercept(exchange.request)) is not None:
                    return response
            return await self._forward(incoming, exchange, distortions)
        finally:
            self._exchanges.discard(exchange)

    async def _forward(self, incoming, exchange, distortions):
        server, trust, credentials = next(
            route for when, *route in self._routes if all(test(exchange.request) for test in when)
        )
        try:
            async with self._http.request(
                incoming.method,
                URL(server + incoming.raw_path, encoded=True),
                headers=_pick(incoming.headers, _HEADERS_UP) | credentials,
                data=await incoming.read() or None,
                ssl=trust,
                allow_redirects=False,
            ) as upstream:
                await exchange.stream(upstream, distortions)
        except (_Cut, aiohttp.ClientError, asyncio.IncompleteReadError, ConnectionError):
            if incoming.transport:  # A failure upstream looks the same as it would with no relay.
                incoming.transport.close()
        return exchange.response


class _Exchange:
    """One request, and its answer on the way back."""

    def __init__(self, incoming):
        self.request = Request(
            method=incoming.method,
            path=incoming.path,
            query=dict(incoming.query),
            accept=incoming.headers.get("Accept", ""),
            authorization=incoming.headers.get("Authorization"),
            time=time.monotonic(),
        )
        self.response = web.StreamResponse()
        self.streaming = False
        self._incoming = incoming
        self._expired = False
        self._flowing = asyncio.Event()
        self._flowing.set()

    def cut(self):
        self.streaming = False
        if self._incoming.transport:
            self._incoming.transport.abort()

    def stall(self):
        self._flowing.clear()

    def expire(self):
        self.streaming, self._expired = False, True
        self._upstream.close()
        self._flowing.set()

    async def stream(self, upstream, distortions):
        self._upstream = upstream
        self.response.set_status(upstream.status)
        self.response.headers.update(_pick(upstream.headers, _HEADERS_DOWN))
        await self.response.prepare(self._incoming)
        self.streaming = upstream.ok
        chunks = self._events() if is_watch(self.request) and upstream.ok else self._body()
        for distort in distortions:
            chunks = distort(chunks)
        async for chunk in chunks:
            await self.response.write(chunk)

    async def _body(self):
        async for chunk in self._upstream.content.iter_any():
            yield chunk

    async def _events(self):
        """Whole frames, so that an injected one never lands inside another."""
        failure = None
        try:
            async for frame in _frames(self._upstream):
                await self._flowing.wait()
                if self._expired:
                    break
                yield frame
        except (aiohttp.ClientError, asyncio.IncompleteReadError) as error:
            failure = error
        await self._flowing.wait()
        if self._expired:
            yield statuses.expired_event(self.request)
        elif failure:
            raise failure


async def _frames(response):
    if response.content_type == PROTOBUF:
        while first := await response.content.read(1):
            length = first + await response.content.readexactly(3)
            yield length + await response.content.readexactly(int.from_bytes(length, "big"))
        return
    pending = b""
    async for chunk in response.content.iter_any():
        *lines, pending = (pending + chunk).split(b"\n")
        for line in lines:
            yield line + b"\n"


def _pick(headers, names):
    return {name: headers[name] for name in names if name in headers}
