"""The watcher library on a real API server: what it promises, and what it does about faults."""

import asyncio
import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from muster_cli.local import samples
from muster_kube.cache import Cache
from muster_kube.client import Client
from muster_kube.errors import ApiError
from muster_kube.kubeconfig import Target
from muster_kube.models import ConfigMap
from muster_kube.resource import Metadata, Object, Resource
from muster_kube.watch import Handler, Selection, Timing, json_source, protobuf_source
from muster_proto.kinds import KINDS, PODS, SERVICES
from tests.harness.accounts import create_account
from tests.harness.fleet import MERGE
from tests.harness.relay import ApiRelay, is_later_page, is_list, is_watch, resource
from tests.harness.waiting import eventually
from tests.harness.watching import Pods, recorded, running

EXAMPLE = Path(__file__).parents[2] / "docs/examples/watch_pods.py"


class JsonPod(Object, frozen=True, kw_only=True):
    resource = Resource("v1", "Pod", "pods")


both_encodings = pytest.mark.parametrize(
    "source", [protobuf_source(PODS), json_source(JsonPod)], ids=["protobuf", "json"]
)


@pytest.fixture(scope="module")
async def admin(cluster):
    async with Client(cluster.target) as client:
        yield client


@pytest.fixture(scope="module")
async def account(cluster, tmp_path_factory):
    destination = tmp_path_factory.mktemp("account") / "config"
    return await create_account(cluster, "informer", destination, role="cluster-admin")


@pytest.fixture
async def relay(cluster):
    async with ApiRelay(cluster) as started:
        yield started


@pytest.fixture
async def client(relay, account, tmp_path):
    async with Client(Target(relay.kubeconfig(account.kubeconfig, tmp_path / "config"))) as opened:
        yield opened


@pytest.fixture
async def pods(admin):
    return await Pods.fresh(admin)


@both_encodings
async def test_the_first_list_is_adds_and_one_marker_and_changes_follow(client, pods, source):
    await pods.create("a", "b", "c")
    paged = Timing(page_size=2)
    async with recorded(client, source=source, namespace=pods.namespace, timing=paged) as seen:
        dump = ["Added a...", "Added b...", "Added c...", "InitialListComplete"]
        assert await seen.take(4) == dump

        await pods.create("d")
        await pods.patch("a", labels={"new": "yes"})
        assert await seen.take(2) == ["Added d", "Updated a"]
        assert seen.informer.get("a", pods.namespace).metadata.labels == {"new": "yes"}
        await pods.delete("b")
        await eventually(lambda: seen.names == {"a", "c", "d"})
        assert (await seen.take(1))[-1] == "Deleted b"


@pytest.mark.parametrize("selector", [{"labels": "app=web"}, {"fields": "metadata.name=web"}])
async def test_a_selector_that_matches_nothing_still_completes(client, pods, selector):
    await pods.create("other")
    async with recorded(client, namespace=pods.namespace, **selector) as seen:
        assert await seen.take(1) == ["InitialListComplete"]
        await pods.create("another")
        await pods.create("web", labels={"app": "web"})
        assert await seen.take(1) == ["Added web"]


@pytest.mark.parametrize(
    "selection", [{"labels": "shown"}, {"predicate": lambda pod: "shown" in pod.metadata.labels}]
)
async def test_an_object_that_stops_matching_is_a_delete(client, pods, selection):
    await pods.create("a", labels={"shown": ""})
    await pods.create("b")
    async with recorded(client, namespace=pods.namespace, **selection) as seen:
        assert await seen.take(2) == ["Added a...", "InitialListComplete"]
        await pods.patch("b", labels={"other": ""})
        await pods.patch("a", labels={"shown": None})
        await pods.patch("b", labels={"shown": ""})
        assert await seen.take(2) == ["Deleted a", "Added b"]


async def test_ignored_namespaces_and_unreported_fields_give_no_event(client, admin, pods):
    ignored, mine = await Pods.fresh(admin), {pods.namespace: ""}
    await ignored.create("listed", labels=mine)
    await pods.create("a", labels=mine)
    names = frozenset({ignored.namespace})
    async with recorded(client, labels=pods.namespace, ignored_namespaces=names) as seen:
        assert await seen.take(2) == ["Added a...", "InitialListComplete"]
        await ignored.create("watched", labels=mine)
        await pods.patch("a", annotations={"secret": "value"})
        await pods.create("b", labels=mine)
        assert await seen.take(1) == ["Added b"]

        seen.informer.select(Selection(labels=pods.namespace, namespace=ignored.namespace))
        assert len(await seen.take(4)) == 4
        assert seen.names == {"listed", "watched"}


def manifest_of(plural, namespace):
    meta = {"name": namespace, "namespace": namespace}
    return {
        "pods": samples.pod(namespace, namespace, state="Pending"),
        "services": samples.service(namespace, namespace),
        "endpoints": {"apiVersion": "v1", "kind": "Endpoints", "metadata": meta},
        "endpointslices": {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": meta,
            "addressType": "IPv4",
        },
        "nodes": samples.node(namespace),
    }[plural]


class Calls(Handler):
    def __init__(self, kind):
        self.calls = []
        self._type = kind.message

    def _step(self, each):
        assert isinstance(each, self._type)
        return each.metadata.labels.get("step", "first")

    def on_add(self, new):
        self.calls.append(("add", self._step(new)))

    def on_update(self, old, new):
        if self._step(old) != self._step(new):  # A deletion may set its timestamp first.
            self.calls.append(("update", self._step(old), self._step(new)))

    def on_delete(self, last):
        self.calls.append(("delete", self._step(last)))

    def on_synced(self):
        self.calls.append("synced")


class Broken(Handler):
    def on_add(self, new):
        raise RuntimeError("a bug in a handler")


@pytest.mark.parametrize("plural", ["pods", "services", "endpoints", "endpointslices", "nodes"])
async def test_any_number_of_typed_handlers_share_one_watch(client, relay, admin, pods, plural):
    kind, manifest = KINDS[plural], manifest_of(plural, pods.namespace)
    path = Resource.of(manifest).path(pods.namespace * kind.namespaced, pods.namespace)
    await samples.create(admin, manifest)
    early, late = Calls(kind), Calls(kind)
    async with recorded(client, kind, fields=f"metadata.name={pods.namespace}") as seen:
        for handler in (Broken(), Handler(), early):
            seen.informer.subscribe(handler)
        await seen.until("Current")
        relabel = {"metadata": {"labels": {"step": "second"}}}
        await admin.request("PATCH", path, body=relabel, content_type=MERGE)
        await eventually(lambda: len(early.calls) == 3)
        seen.informer.subscribe(late)
        await admin.request("DELETE", path)
        await eventually(lambda: not seen.names)

    update, delete = ("update", "first", "second"), ("delete", "second")
    assert early.calls == [("add", "first"), "synced", update, delete]
    assert late.calls == [("add", "second"), "synced", delete]
    assert (len(relay.seen(is_list)), len(relay.seen(is_watch))) == (1, 1)


async def test_a_watch_resumes_from_the_list_and_then_from_bookmarks(client, relay, pods):
    await pods.create("unselected")
    before = int((await pods.listed())["metadata"]["resourceVersion"])
    brief = Timing(watch_seconds=4)  # A server sends a bookmark two seconds before the end.
    async with recorded(client, namespace=pods.namespace, labels="none", timing=brief) as seen:
        await seen.until("Current")
        await pods.patch("unselected", labels={"moves": "the-version"})
        [moved] = (await pods.listed())["items"]
        moved_to = int(moved["metadata"]["resourceVersion"])

        def versions():
            return [int(each.query["resourceVersion"]) for each in relay.seen(is_watch)]

        await eventually(lambda: versions()[-1] >= moved_to)
        assert before <= versions()[0] < moved_to
        assert len(relay.seen(is_list)) == 1
        assert await seen.take(1) == ["InitialListComplete"]


async def test_the_example_prints_what_happens_to_pods(account, pods):
    await pods.create("web", labels={pods.namespace: ""})
    example = await asyncio.create_subprocess_exec(
        sys.executable, EXAMPLE, account.kubeconfig, pods.namespace, stdout=asyncio.subprocess.PIPE
    )
    try:
        assert await example.stdout.readuntil(b"synced\n") == b"added web Pending\nsynced\n"
        await pods.patch("web", labels={"new": ""})
        assert await example.stdout.readline() == b"updated web Pending -> Pending\n"
        await pods.patch("web", labels={pods.namespace: None})
        assert await example.stdout.readline() == b"deleted web\n"
    finally:
        example.terminate()
        await example.wait()


async def test_a_watch_that_falls_silent_is_reopened_without_a_list(client, relay, pods):
    async with recorded(client, namespace=pods.namespace, timing=Timing(watch_seconds=1)) as seen:
        await eventually(relay.stall_watches)
        await pods.create("a")
        assert await seen.take(2) == ["InitialListComplete", "Added a"]
        assert len(relay.seen(is_list)) == 1


async def test_watches_that_all_open_and_stay_silent_are_reported_as_failing(client, relay, pods):
    stalled = relay.stall(is_watch)
    async with recorded(client, namespace=pods.namespace, timing=Timing(watch_seconds=1)) as seen:
        assert "did not answer in time" in (await seen.until("Failing")).error
        stalled.release()
        await seen.until("Current")


@both_encodings
@pytest.mark.parametrize("form", ["status", "event", "between pages"])
async def test_an_expired_version_ends_in_a_relist_that_emits_only_differences(
    client, relay, pods, source, form
):
    await pods.create("changed", "deleted", "kept", "recreated")
    paged = Timing(page_size=2)
    async with recorded(client, source=source, namespace=pods.namespace, timing=paged) as seen:
        await seen.take(5)
        await eventually(relay.stall_watches)
        await pods.patch("changed", labels={"new": "yes"})
        await pods.delete("deleted", "recreated")
        await pods.create("new", "recreated")

        gone = is_watch if form == "status" else is_later_page
        rule = relay.answer(410, gone, times=0 if form == "event" else 1)
        (relay.cut_watches if form == "status" else relay.expire_watches)()

        assert await seen.take(5) == [
            "Deleted deleted...",
            "Updated changed...",
            "Added new...",
            "Deleted recreated...",
            "Added recreated",
        ]
        assert rule.hits == (form != "event")
        await pods.create("later")
        assert await seen.take(1) == ["Added later"]


FAULTS = {
    "403": lambda relay, *when: relay.answer(403, *when),
    "404": lambda relay, *when: relay.answer(404, *when),
    "429": lambda relay, *when: relay.answer(429, *when),
    "500": lambda relay, *when: relay.answer(500, *when),
    "cut body": lambda relay, *when: relay.cut_body(40, *when),
    "a proxy's page": lambda relay, *when: relay.answer_bytes(b"<html>Sign in</html>", *when),
}


@pytest.mark.parametrize("stage", [is_list, is_later_page, is_watch])
@pytest.mark.parametrize("fault", FAULTS)
async def test_a_failing_kind_keeps_its_state_and_recovers(client, relay, pods, fault, stage):
    await pods.create("a", "b", "c")
    async with recorded(client, namespace=pods.namespace, timing=Timing(page_size=2)) as seen:
        await seen.take(4)
        await eventually(relay.stall_watches)
        rule = FAULTS[fault](relay, stage)
        await pods.create("d")
        (relay.cut_watches if stage is is_watch else relay.expire_watches)()

        assert (await seen.until("Failing")).error
        assert seen.names >= {"a", "b", "c"}
        rule.release()
        assert await seen.take(1) == ["Added d"]
        await pods.create("e")
        await seen.until("Current")


async def test_a_relist_that_hangs_does_not_pass_for_current(client, relay, pods):
    async with recorded(client, namespace=pods.namespace, timing=Timing(watch_seconds=1)) as seen:
        await seen.until("Current")
        held = relay.hold(is_list)
        relay.expire(times=1)
        await seen.until("Syncing")
        held.release()
        await seen.until("Current")


async def test_a_first_list_that_fails_is_not_an_empty_one(client, relay, pods):
    relay.answer(403, resource("pods"))
    async with (
        recorded(client, namespace=pods.namespace) as seen,
        recorded(client, SERVICES, namespace=pods.namespace) as other,
    ):
        assert "forbidden" in (await seen.until("Failing")).error
        await other.until("Current")
        assert (await seen.take(0), seen.informer.is_listed) == ([], False)


@both_encodings
async def test_events_in_odd_pieces_arrive_whole(client, relay, pods, source):
    relay.rechunk(sizes=(1, 2, 3, 61))
    await pods.create("listed", image="é" * 100)
    async with recorded(client, source=source, namespace=pods.namespace) as seen:
        await seen.until("Current")
        await pods.create("watched", image="雪" * 100)
        assert await seen.take(3) == ["Added listed...", "InitialListComplete", "Added watched"]
        assert len(relay.seen(is_watch)) == 1


def as_user(kubeconfig, user):
    config = json.loads(kubeconfig.read_text())
    config["users"][0]["user"] = user
    kubeconfig.write_text(json.dumps(config))
    return Client(Target(kubeconfig))


def carrying(token):
    return lambda request: request.authorization == f"Bearer {token}"


async def test_a_swapped_token_file_is_read_again(cluster, relay, account, pods, tmp_path):
    successor = await create_account(cluster, "successor", tmp_path / "successor")
    (file := tmp_path / "token").write_text(account.token)
    kubeconfig = relay.kubeconfig(account.kubeconfig, tmp_path / "config")
    async with (
        as_user(kubeconfig, {"tokenFile": str(file)}) as client,
        recorded(client, namespace=pods.namespace) as seen,
    ):
        await seen.until("Current")
        relay.answer(401, carrying(account.token))
        relay.cut_watches()
        await seen.until("Failing")

        file.write_text(f"{successor.token}\n")
        await pods.create("a")
        assert await seen.take(2) == ["InitialListComplete", "Added a"]
        assert relay.watches(carrying(successor.token))


async def test_an_exec_plugin_runs_again_when_its_token_expires(
    cluster, relay, account, pods, tmp_path
):
    successor = await create_account(cluster, "successor", tmp_path / "successor")
    answer, version = tmp_path / "answer", "client.authentication.k8s.io/v1"

    def issue(token, lifetime):
        expiry = (datetime.now(UTC) + lifetime).isoformat()
        status = {"token": token, "expirationTimestamp": expiry}
        credential = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        (draft := tmp_path / "draft").write_text(json.dumps(credential))
        draft.replace(answer)

    issue(account.token, timedelta(seconds=1))
    plugin = {"apiVersion": version, "command": "cat", "args": [str(answer)]}
    kubeconfig = relay.kubeconfig(account.kubeconfig, tmp_path / "config")
    async with (
        as_user(kubeconfig, {"exec": plugin}) as client,
        recorded(client, namespace=pods.namespace, timing=Timing(watch_seconds=1)) as seen,
    ):
        await seen.until("Current")
        issue(successor.token, timedelta(hours=1))
        await eventually(lambda: relay.watches(carrying(successor.token)))
        await pods.create("a")
        assert await seen.take(2) == ["InitialListComplete", "Added a"]


async def test_a_cache_reads_its_own_writes_while_its_watch_lags(client, relay, admin, pods):
    def wanted(value, **rest):
        metadata = Metadata(name="it", namespace=pods.namespace)
        return ConfigMap(metadata=metadata, data={"value": value}, **rest)

    def read():
        found = cache.get("it", pods.namespace)
        return found and found.data["value"]

    cache, reads = Cache(client, ConfigMap, Selection(namespace=pods.namespace)), []
    cache.on_change(lambda _: reads.append(read()))
    lag = relay.stall(is_watch)
    async with running(cache.informer.run()):
        await cache.informer.wait_synced()
        first = await cache.ensure(wanted("1"))
        await cache.ensure(wanted("2"))
        assert ([each.data for each in cache], reads) == ([{"value": "2"}], [])
        with pytest.raises(ApiError, match="has been modified"):
            await cache.patch(first, {"data": {"value": "from a stale read"}})
        requests = len(relay.seen(lambda request: request.method != "GET"))
        await cache.ensure(wanted("2"))
        assert len(relay.seen(lambda request: request.method != "GET")) == requests

        lag.release()
        await admin.patch(first, {"data": {"value": "theirs"}, "immutable": True})
        await eventually(lambda: read() == "theirs")
        assert "1" not in reads

        lag, reads[:] = relay.stall(is_watch), []
        relay.cut_watches()
        remade = await cache.ensure(wanted("3"))
        assert remade.metadata.uid != first.metadata.uid
        lag.release()
        await eventually(lambda: len(reads) == 2)
        assert reads == ["3", "3"]

        await admin.delete(ConfigMap.resource, "it", pods.namespace)
        await eventually(lambda: read() is None)
