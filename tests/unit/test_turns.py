"""Who may send a snapshot, and for how long."""

import asyncio

import pytest

from muster_hub.link import turns
from muster_hub.link.intake import BadReport, Intake
from muster_hub.refusal import Refusal
from muster_proto import link_pb2 as link
from tests.harness.waiting import eventually


class Sender:
    def __init__(self, places):
        self.granted = []
        self.turns = turns.Turns(places, lambda kind, _: self.granted.append(kind))
        self.task = asyncio.create_task(self.turns.run())
        self.turns.ask("pods", [0])


@pytest.fixture
async def senders(monkeypatch):
    """Makes senders that share one place."""
    monkeypatch.setattr(turns, "CONCURRENT_SNAPSHOTS", 1)
    monkeypatch.setattr(turns, "_TICK_SECONDS", 0.001)
    places, made = turns.Places(), []

    async def new():
        made.append(sender := Sender(places))
        await asyncio.sleep(0)
        return sender

    yield new
    for sender in made:
        sender.task.cancel()
    await asyncio.gather(*(sender.task for sender in made), return_exceptions=True)
    assert (places.taken, places.waiting) == (0, 0)


async def test_turns_go_in_order_and_asking_again_goes_to_the_back(senders):
    first, second, third = await senders(), await senders(), await senders()
    first.turns.ask("nodes", [0])
    third.turns.ask("services", [])
    await eventually(lambda: first.granted == ["pods", "nodes"])
    assert (second.granted, third.granted) == ([], ["services"])

    first.turns.drop("pods", "nodes")
    first.turns.ask("pods", [0])
    await eventually(lambda: second.granted)
    second.task.cancel()
    await eventually(lambda: "pods" in third.granted)
    assert first.granted == ["pods", "nodes"]
    third.turns.drop("pods")
    await eventually(lambda: first.granted == ["pods", "nodes", "pods"])


@pytest.mark.parametrize("limit", ["SNAPSHOT_STALL_SECONDS", "SNAPSHOT_TURN_SECONDS"])
async def test_a_slow_sender_gives_way_only_to_a_waiter_and_never_for_the_hubs_own_delay(
    senders, monkeypatch, limit
):
    monkeypatch.setattr(turns, limit, 0.002)
    slow = await senders()
    assert not (await asyncio.wait([slow.task], timeout=0.05))[0]
    with slow.turns.excused():
        waiter = await senders()
        assert not (await asyncio.wait([slow.task], timeout=0.05))[0]

    with pytest.raises(Refusal, match="too slow"):
        await asyncio.wait_for(slow.task, 5)
    await eventually(lambda: waiter.granted)


@pytest.mark.parametrize("early", [{"chunk": {"objects": [b"pod"]}}, {"end": {}}])
def test_a_snapshot_cannot_be_sent_ahead_of_its_want(early):
    intake = Intake(lambda: None)
    intake.receive(link.Report(sequence=1, scope={"kinds": ["pods"]}))
    intake.receive(link.Report(sequence=2, kind="pods", summary={"digests": [1]}))
    with pytest.raises(BadReport, match="out of place"):
        intake.receive(link.Report(sequence=3, kind="pods", **early))
