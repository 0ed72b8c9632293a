"""Requests to one API server."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus
from typing import Any, Generic, Self, TypeVar

import aiohttp
import msgspec
import tenacity

from muster_kube.auth import credentials
from muster_kube.errors import (
    ApiError,
    ConfigError,
    KubeError,
    Unreachable,
    Untrusted,
    has_code,
    ignoring,
)
from muster_kube.kubeconfig import Target
from muster_kube.resource import Manifest, Metadata, Model, Object, Resource
from muster_kube.retry import backoff
from muster_kube.wire import JSON, UNREADABLE, at_any_depth, error_from_status
from muster_proto.version import VERSION

T = TypeVar("T", bound=Object)
M = TypeVar("M")

FIELD_MANAGER = "muster"
# An apply at this resourceVersion creates an absent object, and conflicts with any that exists.
ONLY_IF_ABSENT = "1"
REQUEST_SECONDS = 30.0
_CONNECT_SECONDS = 10.0
_THROTTLED_ATTEMPTS = 5


class _List(Model, Generic[T], frozen=True):
    items: list[T] | None = None


class _Version(Model, frozen=True):
    git_version: str


class Client:
    """Use as `async with Client(target) as client`. Every failure is a `KubeError`.

    Credentials are loaded again when they are due to expire and when the server refuses them.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self._reloading = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self.context = self.target.resolve()
        self._credentials = await credentials.load(self.context)
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # Watches must never starve other requests.
            # On a cluster's network, gzip costs both ends more than the bytes that it saves.
            headers={"User-Agent": f"muster/{VERSION}", "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=2**20,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def get(self, model: type[T], name: str, namespace: str = "") -> T | None:
        return await self.fetch(model, model.resource.path(namespace, name))

    async def fetch(self, model: type[M], path: str) -> M | None:
        """`None` means that the server said it does not exist."""
        with ignoring(HTTPStatus.NOT_FOUND):
            return await self._call(model, "GET", path)
        return None

    async def list(
        self,
        model: type[T],
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        cached: bool = False,
    ) -> list[T]:
        """In one request, so only for kinds with few objects.

        The API server's cache may be a moment behind, but spares it decoding each one from etcd.
        """
        path = model.resource.path(namespace)
        params = {"labelSelector": labels, "fieldSelector": fields, "resourceVersion": "0" * cached}
        found = await self._call(_List[model], "GET", path, params=params)  # type: ignore[valid-type]
        return found.items or []

    async def create(self, new: T) -> T:
        path = new.resource.path(new.metadata.namespace)
        return await self._call(type(new), "POST", path, body=new.manifest())

    async def replace(self, new: T, *, subresource: str = "") -> T:
        """Fails with a conflict if `new` has a resourceVersion that is no longer current."""
        path = new.resource.path(new.metadata.namespace, new.metadata.name, subresource)
        return await self._call(type(new), "PUT", path, body=new.manifest())

    async def patch(self, old: T, changes: Manifest, *, if_unchanged: bool = False) -> T:
        """A JSON merge patch, which keeps the fields that the model does not declare."""
        meta = old.metadata
        if if_unchanged:
            version = {"resourceVersion": meta.resource_version}
            changes = {**changes, "metadata": {**changes.get("metadata", {}), **version}}
        path = old.resource.path(meta.namespace, meta.name)
        merge = "application/merge-patch+json"
        return await self._call(type(old), "PATCH", path, body=changes, content_type=merge)

    async def apply(
        self,
        manifest: Manifest,
        *,
        manager: str = FIELD_MANAGER,
        subresource: str = "",
        resource: Resource | None = None,
    ) -> bytes:
        """Server-side apply, taking over any field that it declares."""
        meta = manifest["metadata"]
        return await self.request(
            "PATCH",
            (resource or Resource.of(manifest)).path(
                meta.get("namespace", ""), meta["name"], subresource
            ),
            params={"fieldManager": manager, "force": "true", "fieldValidation": "Strict"},
            body=manifest,
            content_type="application/apply-patch+yaml",
        )

    async def delete(
        self, resource: Resource, name: str, namespace: str = "", *, only: Metadata | None = None
    ) -> bool:
        """Returns whether it existed. With `only`, any other version of it is a conflict."""
        options = {"preconditions": {"resourceVersion": only.resource_version}} if only else None
        with ignoring(HTTPStatus.NOT_FOUND):
            await self.request("DELETE", resource.path(namespace, name), body=options)
            return True
        return False

    async def version(self, *, timeout: float = REQUEST_SECONDS) -> str:
        return (await self._call(_Version, "GET", "/version", timeout=timeout)).git_version

    async def _call(self, model: type[M], method: str, path: str, **options: Any) -> M:
        body = await self.request(method, path, **options)
        with self.reading():
            return at_any_depth(lambda json: msgspec.json.decode(json, type=model), body)

    async def request(self, method: str, path: str, **options: Any) -> bytes:
        """The whole body of a successful answer. Takes the options of `open`."""
        async for attempt in tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(lambda e: has_code(e, HTTPStatus.TOO_MANY_REQUESTS)),
            wait=lambda attempt: backoff(attempt, cap=2),
            stop=tenacity.stop_after_attempt(_THROTTLED_ATTEMPTS),
            reraise=True,
        ):
            with attempt:
                async with self.open(method, path, **options) as response:
                    body = await response.read()
        return body

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, str] | None = None,
        body: Manifest | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float = REQUEST_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response, unread. `timeout` covers the reading too."""

        async def send(using: credentials.Credentials) -> aiohttp.ClientResponse:
            headers = {"Accept": accept, "Content-Type": content_type}
            if using.authorization:
                headers["Authorization"] = using.authorization
            return await self._http.request(
                method,
                using.server + path,
                params={key: value for key, value in (params or {}).items() if value},
                data=None if body is None else msgspec.json.encode(body),
                headers=[*headers.items(), *using.impersonation],
                ssl=using.tls,
                server_hostname=using.server_name,
                proxy=using.proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=timeout, connect=_CONNECT_SECONDS),
            )

        with self.reading():
            using = self._credentials
            if time.time() >= using.reload_at:
                using = await self._reload(using)
            response = await send(using)
            if response.status == HTTPStatus.UNAUTHORIZED:
                response.close()
                response = await send(await self._reload(using))
            async with response:
                if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                    raise await _failure(response)
                yield response

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns a broken connection or an unreadable body into `Unreachable`."""
        server = self._credentials.server
        try:
            yield
        except TimeoutError as error:
            raise Unreachable(f"the API server at {server} did not answer in time") from error
        except aiohttp.ClientConnectorCertificateError as error:
            why = str(getattr(error.certificate_error, "verify_message", error)).rstrip(".")
            raise Untrusted(f"cannot verify the certificate of {server}: {why}") from error
        except (aiohttp.ClientError, OSError) as error:
            cause = str(getattr(error, "os_error", error)) or "the connection was closed"
            raise Unreachable(f"cannot reach the API server at {server}: {cause}") from error
        except (*UNREADABLE, asyncio.IncompleteReadError) as error:
            raise Unreachable(f"cannot read the answer from {server}: {error}") from error

    async def _reload(self, stale: credentials.Credentials) -> credentials.Credentials:
        async with self._reloading:
            if self._credentials is stale:  # Else a concurrent request has just done it.
                # Stay with this context, even if the file's current-context has moved on.
                name = None if self.context.name == "in-cluster" else self.context.name
                context = Target(self.target.kubeconfig, name).resolve()
                self._credentials = await credentials.load(context)
            return self._credentials


async def _failure(response: aiohttp.ClientResponse) -> KubeError:
    body = await response.read()
    if body.startswith(b"Client sent an HTTP request to an HTTPS server"):
        return ConfigError(f"{response.url.origin()} expects https://. Correct the kubeconfig")
    try:
        message = str(error_from_status(body))
    except UNREADABLE:  # A proxy's own page, for example.
        message = ""
    retry_after = response.headers.get("Retry-After", "")
    return ApiError(
        response.status,
        message or f"HTTP {response.status} {response.reason}",
        retry_after=int(retry_after) if retry_after.isdecimal() else 0,
    )
