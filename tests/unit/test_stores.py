"""The inventory's contract, which holds alike on SQLite and on PostgreSQL."""

import asyncio
import contextlib
import random

import pytest

from muster_hub.inventory import exports, reader
from muster_hub.inventory.changes import Bulletin
from muster_hub.inventory.edits import Announce, Replace, Retain, Seat, Update
from muster_hub.inventory.errors import BadReport, Fenced
from muster_hub.inventory.finding.feed import Feed
from muster_hub.inventory.finding.search import Search
from muster_hub.inventory.inventory import Inventory
from muster_hub.inventory.stores.postgres import Postgres
from muster_hub.inventory.stores.sqlite import Sqlite
from muster_hub.queries.parsing import search_of
from muster_proto import objects_pb2 as objects
from muster_proto.digests import bucket_of, digests
from muster_proto.kinds import ENDPOINT_SLICES, PODS, SERVICE_EXPORTS, SERVICES
from muster_proto.query_pb2 import Objects, Query
from muster_proto.services import SERVICE_NAME_LABEL
from tests.harness.waiting import eventually


@contextlib.asynccontextmanager
async def opened(store):
    async with Inventory(store) as inventory:
        await inventory.open()
        yield inventory


@pytest.fixture(params=["sqlite", "postgresql"])
async def replicas(request, postgres, tmp_path):
    """One to write through and one to read through. SQLite allows only one, which does both."""
    if request.param == "sqlite":
        async with opened(Sqlite(tmp_path / "inventory.db")) as only:
            yield only, only
    else:
        url = await postgres.database()
        async with opened(Postgres(url)) as one, opened(Postgres(url)) as other:
            yield one, other


def pod(name, *, namespace="shop", node="", image="web:1", phase="Running", **labels):
    return objects.Pod(
        metadata={"name": name, "namespace": namespace, "uid": name, "labels": labels},
        spec={"node_name": node, "containers": [{"image": image}]},
        status={"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]},
    ).SerializeToString(deterministic=True)


def whole(*encoded, kind=PODS):
    return Replace(kind.id, 1, frozenset({0}), [encoded])


def update(*encoded, deleted=()):
    return Update(PODS.id, encoded, deleted, check_limits=False)


async def seated(inventory, member, *pods, cluster="id"):
    inventory.claim(seat := Seat(member, cluster, f"{member}-{random.random()}"))
    await inventory.write(seat, Retain(frozenset({PODS.id})))
    await inventory.write(seat, whole(*pods))
    return seat


async def found(inventory, search=None, feed=None, **query):
    async with inventory.finding(search or search_of(Query(**query), PODS), feed) as batches:
        return [(member, data) async for member, batch in batches for data in batch]


@pytest.mark.parametrize("pods", [40, 2600], ids=["by an index", "in order"])
async def test_a_search_gives_what_it_admits_in_the_order_of_the_bytes(replicas, pods):
    writer, asked = replicas
    pick, held = random.Random(7).choice, []
    for member in ("ab", "a-c", "a0"):  # A locale would sort these otherwise.
        encoded = [
            pod(
                f"{pick(['web', 'we-b', 'Web'])}-{number}",
                namespace=pick(["shop", "sh-op"]),
                node=pick(["n1"] * 9 + ["n2"]),
                image=pick(["web:1"] * 9 + ["db:2"]),
                phase=pick(["Running"] * 9 + ["Failed"]),
                tier=pick(["front"] * 9 + ["back"]),
            )
            for number in range(pods)
        ]
        await seated(writer, member, *encoded)
        held += [(member, data) for data in encoded]

    def position(row):
        meta = objects.Pod.FromString(row[1]).metadata
        return row[0], meta.namespace, meta.name

    held.sort(key=position)
    for query in (
        {},
        {"namespace": "shop"},
        {"name": position(held[5])[2]},
        {"label_selector": "tier=front"},
        {"label_selector": "tier in (back,side),!gone"},
        {"field_selector": "spec.nodeName=n1,status.phase=Running"},
        {"image": "db:2"},
        {"unhealthy": True},
    ):
        search = search_of(Query(**query), PODS)
        assert await found(asked, search) == [row for row in held if search.admits(row[1])] != []
    only = Search(kind=PODS, members=frozenset({"a0"}))
    assert await found(asked, only) == [row for row in held if row[0] == "a0"]
    assert await asked.counts("ab") == {"pods": pods}


async def test_a_watch_begins_exactly_where_its_list_ends(replicas):
    writer, asked = replicas
    seats = [await seated(writer, member) for member in ("east", "west")]

    async def add(seat):
        for number in range(150):
            await writer.write(seat, update(pod(f"p{number}")))

    async def follow(delay):
        await eventually(lambda: seats[0].version > delay)
        feed = Feed(search := Search(kind=PODS))
        async with asked.finding(search, feed) as batches:
            seen = [(member, data) async for member, batch in batches for data in batch]
            async with asyncio.timeout(30):
                while len(set(seen)) < 300:
                    await feed.wake.wait()
                    feed.wake.clear()
                    while told := feed.pop():
                        assert told.change == Objects.ADDED
                        seen += [(told.member, data) for data in told.objects]
        assert len(seen) == 300

    await asyncio.gather(*map(add, seats), *map(follow, range(0, 150, 15)))


async def test_a_watch_is_told_of_a_snapshot_or_told_to_list_again(replicas):
    writer, asked = replicas
    seat = await seated(writer, "east", pod("stays"), pod("goes"), pod("changes"))
    feed = Feed(search := Search(kind=PODS))
    async with asked.finding(search, feed):
        await writer.write(seat, whole(pod("stays"), pod("changes", a="b"), pod("comes")))
        await feed.wake.wait()
        assert {(told.change, *told.objects) for told in iter(feed.pop, None)} == {
            (Objects.MODIFIED, pod("changes", a="b")),
            (Objects.ADDED, pod("comes")),
            (Objects.DELETED, pod("goes")),
        }
        feed.wake.clear()
        await writer.write(seat, whole(*(pod(f"p{n}", image="x" * 500) for n in range(3000))))
        await feed.wake.wait()
        assert feed.needs_relist or sum(len(told.objects) for told in iter(feed.pop, None)) == 3003


async def test_replicas_that_start_and_write_at_once_never_fail_each_other(postgres):
    url = await postgres.database()
    async with Inventory(Postgres(url)) as one, Inventory(Postgres(url)) as other:
        await asyncio.gather(one.open(), other.open())
        seats = await asyncio.gather(seated(one, "a", pod("web")), seated(other, "b", pod("web")))
        assert len(await found(one)) == len(seats)
        with one._store.writing(Bulletin("", [])) as db:
            assert db.exec_driver_sql("SHOW transaction_isolation").scalar() == "read committed"


async def test_only_the_buckets_that_differ_are_wanted(replicas):
    writer, asked = replicas
    theirs = {f"shop/p{number}": pod(f"p{number}") for number in range(100)}
    await seated(writer, "east", *theirs.values())
    assert await asked.differing("east", PODS.id, digests(theirs.items(), 7)) == []
    theirs["shop/p3"] = pod("p3", a="b")
    assert await asked.differing("east", PODS.id, digests(theirs.items(), 7)) == [
        bucket_of("shop/p3", 7)
    ]


async def test_a_newer_session_fences_the_older_and_another_cluster_starts_afresh(replicas):
    one, other = replicas
    older = await seated(one, "east", pod("first"))
    other.claim(newer := Seat("east", "id", "newer"))
    await other.write(newer, update(pod("second")))
    with pytest.raises(Fenced) as refused:
        await one.write(older, update(deleted=["shop/first"]))
    assert refused.value.by_newer
    assert await found(one) == [("east", pod("first")), ("east", pod("second"))]

    await one.forget("east", but="id")
    await other.write(newer, Announce(b"here", {"web": b"receipt"}, is_whole=True))
    assert (await one.read(reader.announced))["east"][1:] == (b"here", {"web": b"receipt"})
    one.claim(successor := Seat("east", "another", "successor"))
    await one.write(successor, Retain(frozenset({PODS.id})))
    assert (await other.counts("east"), await found(other)) == ({}, [])
    assert (await other.read(reader.announced))["east"][1:] == (None, None)


async def test_a_session_whose_writes_the_database_has_lost_is_told_so(replicas):
    writer, _ = replicas
    seat = await seated(writer, "east")
    seat.version += 1  # As after a restore from before its last commit.
    with pytest.raises(Fenced) as refused:
        await writer.write(seat, update(pod("web")))
    assert not refused.value.by_newer
    seat.is_vacated = True  # Other replicas must still hear of its end.
    await writer.write(seat, Announce(b"ended", {}))
    assert (await writer.read(reader.announced))["east"].presence == b"ended"


async def test_one_members_bad_report_changes_nothing_and_fails_no_other(replicas):
    writer, asked = replicas
    bad, *good = [await seated(writer, f"m{number}") for number in range(8)]
    writes = [writer.write(seat, update(pod("web"))) for seat in good[:3]]
    refused = writer.write(bad, update(pod("web"), b"\xff"))
    await asyncio.gather(*writes, *(writer.write(seat, whole(pod("web"))) for seat in good[3:]))
    with pytest.raises(BadReport):
        await refused
    assert await found(asked) == [(seat.member, pod("web")) for seat in good]


async def test_labels_are_found_again_after_their_terms_were_tidied_away(replicas):
    writer, other = replicas
    seat = await seated(writer, "east", pod("web", tier="front"))
    await writer.write(seat, update(deleted=["shop/web"]))
    await other.tidy()
    await writer.write(seat, update(pod("web", tier="front")))
    assert len(await found(other, label_selector="tier=front")) == 1


async def test_an_export_is_heard_of_and_read_with_its_own_slices_alone(replicas):
    writer, asked = replicas
    heard, seat = [], await seated(writer, "east")
    asked.on_news = heard.append

    def named(kind, name, namespace="shop", **labels):
        metadata = {"name": name, "namespace": namespace, "labels": labels}
        return kind.message(metadata=metadata).SerializeToString()

    own = named(ENDPOINT_SLICES, "web-1", **{SERVICE_NAME_LABEL: "web"})
    elsewhere = named(ENDPOINT_SLICES, "web-1", "bank", **{SERVICE_NAME_LABEL: "web"})
    await writer.write(seat, Retain(exports.EXPORTING))
    for kind in (SERVICES, SERVICE_EXPORTS):
        assert await asked.read(lambda db: exports.outline_of(db, "east")) is None
        await writer.write(seat, whole(named(kind, "web"), kind=kind))
    await writer.write(seat, whole(elsewhere, kind=ENDPOINT_SLICES))
    await writer.write(seat, Update(ENDPOINT_SLICES.id, [own], [], check_limits=False))

    await eventually(lambda: exports.News("east", frozenset({"shop/web"})) in heard)
    assert (await asked.read(lambda db: exports.outline_of(db, "east"))).exports == {"shop/web"}
    holdings = await asked.read(lambda db: exports.holdings_of(db, "east", ["shop/web"]))
    assert holdings["shop/web"].slices == [own]
    unserved = Search(kind=SERVICES, unhealthy=True)
    assert await found(asked, unserved) == [("east", named(SERVICES, "web"))]
