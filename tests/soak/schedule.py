"""Which faults a seed stands for. No I/O."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from tests.soak.options import Options

# Not killed in the steady rounds, so that a leak has time to show.
MEASURED = ("hub-0", "real-0")
_MEAN_GAP_SECONDS = 0.9
_LONG_SHARE = 0.08
_SHORT_SECONDS = 2.5


@dataclass(frozen=True)
class Fault:
    action: str
    target: str
    seconds: float
    gap: float
    """Until the next one begins."""
    lane: str
    """Faults in one lane take turns, and all others may overlap."""

    def __str__(self) -> str:
        return f"{self.action} {self.target} for {self.seconds:.1f} s"


def faults_of(options: Options, number: int) -> Iterator[Fault]:
    chance = random.Random(f"{options.seed} {number}")
    menu, spared = dict(_menu(options)), set()
    if number in options.steady:
        spared = set(MEASURED)
    # A hub on SQLite ends when it loses its Lease, so what delays a renewal must then be brief.
    brief = set()
    if spared and options.store == "sqlite":
        brief = {"hub-0", "hub-api", "hub-api-link", "etcd"}
    menu = {(a, t): w for (a, t), w in menu.items() if not (a == "kill" and t in spared | brief)}
    for action, target in menu:
        if action == "kill" and target in MEASURED:
            menu[action, target] *= 3  # It has only two rounds for these.

    before, after = (options.faults * n // options.rounds for n in (number - 1, number))
    for action, target in chance.choices(list(menu), list(menu.values()), k=after - before):
        is_long = chance.random() < _LONG_SHARE and target not in brief
        seconds = chance.uniform(6, 18) if is_long else chance.uniform(0.1, _SHORT_SECONDS)
        gap = chance.uniform(0, 2 * _MEAN_GAP_SECONDS)
        lane = "lease" if target in brief else target
        yield Fault(action, target, min(seconds, options.longest), gap, lane)


def _menu(options: Options) -> Iterator[tuple[tuple[str, str], float]]:
    """Each weight is shared among its targets. A start of an API server costs seconds of CPU."""
    on_postgres = options.store == "postgres"
    hubs = ["hub-0", "hub-1"][: 1 + on_postgres]
    agents = [f"real-{number}" for number in range(options.agents)]
    servers = [f"{name}-api" for name in ("hub", *agents)]
    database = ["database"] * on_postgres
    links = [f"{name}-link" for name in (*servers, *database)]
    for action, targets, weight in (
        ("kill", hubs, 5),
        ("kill", agents, 8),
        ("kill", servers, 4),
        ("kill", database, 4),
        ("freeze", hubs, 7),
        ("freeze", agents, 8),
        ("freeze", servers, 8),
        ("freeze", database, 4),
        ("freeze", ["etcd"], 2),
        ("stop", ["simulated"], 6),
        ("cut", ["members-link"], 4),
        ("stall", ["members-link"], 4),
        ("cut", links, 10),
        ("stall", links, 8),
        ("disconnect", agents, 5),
        ("strand", agents, 4),
        ("compact", ["etcd"], 5),
        ("fill", ["disk"], 6),
    ):
        for target in targets:
            yield (action, target), weight / len(targets)
