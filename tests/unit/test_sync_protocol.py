"""The real two ends of the sync protocol, wired together in memory."""

import io
from collections import deque
from contextlib import closing
from unittest import mock

import pytest
import sqlalchemy
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    rule,
    run_state_machine_as_test,
)

from muster_hub.inventory import reader
from muster_hub.inventory.edits import Seat
from muster_hub.inventory.errors import BadReport
from muster_hub.inventory.finding import finder
from muster_hub.inventory.finding.search import Search
from muster_hub.inventory.schema import about, tables
from muster_hub.inventory.stores.store import prepare
from muster_hub.inventory.writing.writer import Writer
from muster_hub.link.intake import Compare, Intake
from muster_member.outbox import Outbox
from muster_proto import link_pb2 as link
from muster_proto.kinds import KINDS

NAMES = ("pods", "services")
WINDOW = 2**20

kinds = st.sampled_from(NAMES)
numbers = st.integers(0, 11)
changes = st.lists(st.tuples(kinds, numbers, st.booleans()), min_size=1, max_size=6)
scopes = st.sampled_from([NAMES, NAMES, NAMES[:1], NAMES[1:], ()])


def encoded(kind, number, version):
    meta = {"namespace": "ns", "name": f"n{number}", "uid": f"v{version}"}
    return KINDS[kind].message(metadata=meta).SerializeToString()


class Pair:
    """A member, a hub and the two directions of the wire, none of which moves by itself."""

    def __init__(self):
        self.objects = {kind: {} for kind in NAMES}
        self.scope = NAMES
        self.writes = 0
        self.was_lost = False
        self.longest_snapshot = 0
        self.db = sqlalchemy.create_engine("sqlite://").connect()
        prepare(self.db, if_newer="")
        self.connect()

    def close(self):
        self.db.close()
        self.db.engine.dispose()

    def connect(self):
        """What was on the wire is gone. Either end's restart looks the same to the other."""
        self.up, self.down = deque(), deque()
        self.outbox, self.intake = Outbox(self.objects.__getitem__), Intake(io.BytesIO)
        self.consumed, self.was_lost, self.summarised, self.chunks = 0, False, {}, {}
        self.outbox.credit(link.Credit(window=WINDOW))
        self.rescope(self.scope)

    def rescope(self, scope):
        self.scope = scope
        self.outbox.scope(scope)

    def change(self, kind, number, *, delete=False):
        self.writes += 1
        key = f"ns/n{number}"
        if delete:
            self.objects[kind].pop(key, None)
        else:
            self.objects[kind][key] = encoded(kind, number, self.writes)
        self.outbox.touch(kind, key)

    def offer(self, kind):
        if kind in self.scope and not self.outbox.is_offered(kind):
            self.outbox.offer(kind)

    def send(self):
        if report := self.outbox.take():
            held = set(self.objects.get(report.kind, {}).values())
            self.up.append((report.SerializeToString(), held))
        return bool(report)

    def receive(self):
        """Checks that the hub's copy moves only from one whole state to the next."""
        if not self.up:
            return False
        data, held_when_sent = self.up.popleft()
        report, before = link.Report.FromString(data), self.shown()
        kind, what = report.kind, report.WhichOneof("message")
        self.consumed += len(data)
        step = self.intake.receive(report)
        if isinstance(step, Compare):
            self.summarised[kind], self.chunks[kind] = held_when_sent, 0
            buckets = reader.differing(self.db, "member", kind, step.digests)
            self.down.append(self.intake.want(kind, buckets))
        elif step:
            try:
                Writer(self.db).apply([(Seat("member", "id"), step)])
            except BadReport:
                assert self.was_lost and self.shown() == before
                self.connect()
                return True

        after = self.shown()
        if what == "end":
            assert after == before | {kind: self.summarised[kind]}
            self.longest_snapshot = max(self.longest_snapshot, self.chunks[kind])
        elif what == "scope":
            assert after == {name: before[name] for name in before if name in report.scope.kinds}
        elif what == "delta":
            assert kind in before and after[kind] - before[kind] <= held_when_sent
        else:
            self.chunks[kind] += what == "chunk"
            assert after == before
        return True

    def answer(self):
        if not self.down:
            return False
        message = self.down.popleft()
        (self.outbox.want if isinstance(message, link.Want) else self.outbox.credit)(message)
        return True

    def grant(self, window):
        self.down.append(link.Credit(consumed=self.consumed, window=window))

    def lose_database(self):
        self.was_lost = True
        for table in set(tables.sorted_tables) - {about}:
            self.db.execute(table.delete())

    def shown(self):
        def found(kind):
            batches = finder.find(self.db, Search(kind=KINDS[kind]))
            return {data for _, batch in batches for data in batch}

        return {kind: found(kind) for kind in reader.counts(self.db, "member")}

    def settle(self):
        self.grant(WINDOW)
        while True:
            for kind in NAMES:
                self.offer(kind)
            if not (self.answer() or self.send() or self.receive()):
                return

    def held(self):
        return {kind: set(self.objects[kind].values()) for kind in self.scope}


class Sync(RuleBasedStateMachine):
    longest_snapshot = 0

    def __init__(self):
        super().__init__()
        self.pair = Pair()

    @initialize(count=numbers, synced=st.booleans())
    def populate(self, count, synced):
        for kind in NAMES:
            for number in range(count):
                self.pair.change(kind, number)
        if synced:
            self.pair.settle()

    @rule(changes=changes)
    def change(self, changes):
        for kind, number, delete in changes:
            self.pair.change(kind, number, delete=delete)

    @rule(kind=kinds)
    def finish_listing(self, kind):
        self.pair.offer(kind)

    @rule(moves=st.lists(st.sampled_from([Pair.send, Pair.receive, Pair.answer]), max_size=8))
    def deliver_some(self, moves):
        for move in moves:
            move(self.pair)

    @rule(rounds=st.integers(1, 6))
    def deliver_in_turn(self, rounds):
        for kind in NAMES:
            self.pair.offer(kind)
        self.deliver_some([Pair.send, Pair.receive, Pair.answer] * rounds)

    @rule(window=st.sampled_from([1, 60, WINDOW]))
    def credit(self, window):
        self.pair.grant(window)

    @rule(scope=scopes)
    def rescope(self, scope):
        self.pair.rescope(scope)

    @rule()
    def compare(self):
        self.pair.outbox.compare()

    @rule(database_survives=st.booleans())
    def cut_or_restart(self, database_survives):
        if not database_survives:
            self.pair.lose_database()
        self.pair.connect()

    @rule()
    def lose_database_before_the_session_hears_of_it(self):
        self.pair.lose_database()

    @rule(before=changes, rounds=st.integers(1, 4), during=changes, lose=st.booleans())
    def disturb_a_comparison(self, before, rounds, during, lose):
        """The rules above reach this only by rare luck, and then mostly heal it unseen."""
        self.change(before)
        self.compare()
        self.deliver_in_turn(rounds)
        self.change(during)
        if lose:
            self.pair.lose_database()
        self.come_to_rest()

    @rule()
    def come_to_rest(self):
        pair = self.pair
        pair.settle()
        if pair.was_lost:
            pair.connect()
            pair.settle()
        assert pair.shown() == pair.held()
        Sync.longest_snapshot = max(Sync.longest_snapshot, pair.longest_snapshot)

    def teardown(self):
        with closing(self.pair):
            self.come_to_rest()


def test_the_hub_ends_equal_to_the_member_and_never_shows_part_of_a_snapshot():
    seeded = settings(
        max_examples=80,
        stateful_step_count=25,
        derandomize=True,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    with (
        mock.patch("muster_proto.batches.BATCH_BYTES", 20),
        mock.patch("muster_member.outbox.BATCH_BYTES", 20),
        mock.patch("muster_proto.digests._OBJECTS_PER_BUCKET", 3),
    ):
        run_state_machine_as_test(Sync, settings=seeded)
    assert Sync.longest_snapshot >= 4


@pytest.fixture
def pair():
    with closing(Pair()) as synced:
        for number in range(200):
            synced.change("pods", number)
        synced.settle()
        yield synced


def drain(pair):
    """Sends all that may be sent, and returns what is on the wire."""
    while pair.send():
        pass
    return [link.Report.FromString(data) for data, _ in pair.up]


def test_changes_wait_for_credit_and_only_the_newest_of_each_object_is_sent(pair):
    pair.grant(0)
    pair.answer()
    for _ in range(1000):
        pair.change("pods", 1)
    assert drain(pair) == []

    pair.grant(WINDOW)
    pair.answer()
    [report] = drain(pair)
    assert report.delta == link.Delta(objects=[pair.objects["pods"]["ns/n1"]])


def test_deleted_keys_that_pile_up_give_way_to_a_comparison(pair):
    for number in range(200, 11_000):
        pair.change("pods", number)
        pair.change("pods", number, delete=True)
    pair.change("pods", 0, delete=True)
    assert [report.WhichOneof("message") for report in drain(pair)] == ["summary"]
    pair.settle()
    assert pair.shown() == pair.held()


def test_the_differing_buckets_alone_never_pass_for_a_whole_list(pair):
    pair.change("pods", 1)
    pair.outbox.compare()
    drain(pair)
    while pair.receive():
        pass
    pair.lose_database()
    pair.settle()
    assert pair.shown() == pair.held()
