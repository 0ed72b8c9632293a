"""Which kinds can be named and allowed, what a search admits, and when a watch lists again."""

import re

import pytest

from muster_cli.client.seen import Seen
from muster_cli.commands.app import invoke
from muster_hub.inventory.edits import Replace, Retain, Seat, Update
from muster_hub.inventory.finding.feed import Feed
from muster_hub.inventory.finding.search import Search
from muster_hub.inventory.inventory import Inventory
from muster_hub.inventory.stores.sqlite import Sqlite
from muster_hub.queries.parsing import other_kind_named, search_of
from muster_hub.refusal import Refusal
from muster_member.watchers import Watchers
from muster_proto import objects_pb2 as objects
from muster_proto.kinds import DECLARED, ENDPOINT_SLICES, KINDS, SERVICES, kind_of
from muster_proto.link_pb2 import AgentConfig, WatchState
from muster_proto.query_pb2 import Answer, Objects, Query


@pytest.mark.parametrize(
    ("given", "saying"),
    [
        *((name, "Secrets are never") for name in ("secrets", "Secret", "secrets.", "secrets.v1")),
        *((name, "nor a plural") for name in ("*", "*.batch", "jobs.*", "pods/log", "jobs", "")),
        ("pods", "every agent may read pods"),
        ("jobs.batch,jobs.batch-", "both added and withdrawn"),
    ],
)
def test_what_cannot_be_allowed_is_bad_usage(capsys, given, saying):
    assert invoke(["member", "upgrade", f"--allow-read={given}"]) == 2
    assert saying in capsys.readouterr().err


def test_an_agent_does_not_watch_secrets_even_if_its_hub_says_so():
    watchers = Watchers(client=None)
    watchers.configure(AgentConfig(watches=[{"kind": "secrets"}], log_level="info"))
    assert watchers.informers.keys() == DECLARED.keys()
    assert [watch.phase for watch in watchers.state().watches] == [WatchState.FAILING]


def status(**conditions):
    return {"status": {"conditions": [{"type": k, "status": v} for k, v in conditions.items()]}}


@pytest.mark.parametrize(
    ("kind", "well", "unwell"),
    [
        ("pods", {"status": {"phase": "Succeeded"}}, {"status": {"phase": "Failed"}}),
        ("nodes", status(Ready="True", DiskPressure="False"), status(Ready="Unknown")),
        ("nodes", status(Ready="True"), status(Ready="True", DiskPressure="True")),
        ("deployments", {"spec": {"replicas": 0}}, {"spec": {"replicas": 1}}),
        ("deployments", status(Progressing="True"), status(Progressing="False")),
        ("statefulsets", {"spec": {"replicas": 0}}, {"spec": {"replicas": 1}}),
        ("daemonsets", {}, {"status": {"desired_number_scheduled": 2, "number_ready": 1}}),
        ("namespaces", {"status": {"phase": "Active"}}, {"status": {"phase": "Terminating"}}),
        ("endpoints", {"subsets": [{"addresses": [{}]}]}, {"subsets": [{}]}),
        ("endpointslices", {"endpoints": [{}]}, {"endpoints": [{"conditions": {"ready": False}}]}),
        ("jobs.batch", status(Complete="True", Failed="False"), status(Failed="True")),
    ],
)
def test_each_kind_has_its_own_way_of_being_unhealthy(kind, well, unwell):
    search = search_of(Query(unhealthy=True), kind_of(kind))
    encoded = (search.kind.message(**each).SerializeToString() for each in (well, unwell))
    assert list(map(search.admits, encoded)) == [False, True]


@pytest.mark.parametrize("kind", ["deployments", "statefulsets", "daemonsets"])
def test_a_workload_is_found_by_any_image_of_its_template(kind):
    pod = {"containers": [{"image": "web:2"}], "init_containers": [{"image": "setup@sha256:ab"}]}
    data = KINDS[kind].message(spec={"template": {"spec": pod}}).SerializeToString()
    patterns = "web", "web:3", "setup", "setup:latest", "sha256:ab", "sha256:cd"
    found = [p for p in patterns if search_of(Query(image=p), KINDS[kind]).admits(data)]
    assert found == ["web", "setup", "sha256:ab"]


def test_a_plural_that_two_groups_share_needs_its_group():
    reported = [kind_of("widgets.a.example"), kind_of("widgets.b.example")]
    assert other_kind_named("Widgets.b.example", reported) is reported[1]
    assert other_kind_named("", reported) is None
    with pytest.raises(Refusal, match=re.escape("widgets.a.example or widgets.b.example")):
        other_kind_named("widgets", reported)


def test_a_watch_reports_no_deletion_of_what_it_never_showed():
    pod = objects.Pod(metadata={"name": "web"}).SerializeToString()
    deletion = Objects(member="edge", change=Objects.DELETED, objects=[pod])
    assert list(Seen().news(Answer(objects=deletion))) == []


def slice_with(*ready):
    endpoint_slice = objects.EndpointSlice(
        metadata={"namespace": "a", "name": "s", "labels": {"kubernetes.io/service-name": "web"}},
        endpoints=[{"conditions": {"ready": each}} for each in ready],
    )
    return Update(ENDPOINT_SLICES.id, [endpoint_slice.SerializeToString()], [], check_limits=False)


async def test_a_watch_of_unhealthy_services_lists_again_when_its_answer_may_change(tmp_path):
    inventory = Inventory(Sqlite(tmp_path / "inventory.db"))
    search = Search(kind=SERVICES, unhealthy=True)

    async def around(edit):
        """How many Services are unhealthy before the edit, and whether it outdates that."""
        feed = Feed(search)
        async with inventory.finding(search, feed) as found:
            count = sum([len(batch) async for _, batch in found])
            await inventory.write(Seat("edge", "id"), edit)
        return count, feed.needs_relist

    service = objects.Service(metadata={"namespace": "a", "name": "web"}).SerializeToString()
    async with inventory:
        await inventory.open()
        assert await around(Replace(SERVICES.id, 1, frozenset({0}), [[service]])) == (0, True)
        assert await around(Replace(ENDPOINT_SLICES.id, 1, frozenset(), [])) == (0, True)
        assert await around(slice_with(False)) == (1, False)
        assert await around(slice_with(True)) == (1, True)
        assert await around(slice_with(True, True)) == (0, False)
        assert await around(Retain(frozenset({SERVICES.id}))) == (0, True)
