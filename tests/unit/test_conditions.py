"""The one setter for conditions."""

from datetime import UTC, datetime

from muster_kube.conditions import Verdict, flips, set_conditions


def at(minute):
    return datetime(2030, 1, 1, 0, minute, tzinfo=UTC)


def test_the_transition_time_moves_only_on_a_flip():
    conditions, seen = (), []
    for minute, holds in enumerate([False, False, None, True, True]):
        old, verdicts = conditions, {"Ready": Verdict(holds, f"Reason{minute}", "")}
        [new] = conditions = set_conditions(old, verdicts, generation=minute, now=at(minute))
        assert (new.reason, new.observed_generation) == (f"Reason{minute}", minute)
        seen.append((new.status, new.last_transition_time, len(flips(old, conditions))))
    assert seen == [
        ("False", at(0), 0),
        ("False", at(0), 0),
        ("Unknown", at(2), 1),
        ("True", at(3), 1),
        ("True", at(3), 0),
    ]


def test_a_condition_fits_what_an_api_server_stores():
    verdicts, now = {"Ready": Verdict(True, "Long", "é" * 50_000)}, at(0).replace(microsecond=5)
    [new] = conditions = set_conditions((), verdicts, generation=1, now=now)
    assert (len(new.message), new.last_transition_time) == (1024, at(0))
    assert flips((), conditions) == [new]
