"""Backing off from another writer."""

from muster_member.delivery.contests import Contest


def fight(contest, rounds, now=1000):
    """Each repair is undone at once. Gives the waits, and the time of the last repair."""
    waits = []
    for _ in range(rounds):
        waits.append(contest.wait(now))
        now += waits[-1]
        assert contest.wait(now) == 0
        contest.repaired(now)
    return waits, now


def test_the_first_repairs_are_immediate_and_then_the_wait_doubles():
    assert fight(Contest(), 9)[0] == [0, 0, 0, 0, 0, 1, 2, 4, 8]


def test_the_wait_stops_at_five_minutes_and_is_not_mistaken_for_peace():
    assert set(fight(Contest(), 2000)[0][20:]) == {300}


def test_only_a_repair_that_lasts_a_minute_ends_the_contest():
    for lasted, waits in ((59, [241, 300]), (61, [0, 0])):
        contest = Contest()
        _, now = fight(contest, 20)
        assert fight(contest, 2, now + lasted)[0] == waits
