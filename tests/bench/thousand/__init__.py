"""Fleets of simulated members against the real hub, and how each cost grows with the fleet."""

from dataclasses import replace

from tests.bench.meter import Figure
from tests.bench.thousand import churning, delivering, idling, joining, looking, syncing
from tests.bench.thousand.trial import trial_of
from tests.harness.simulated import Shape

_PHASES = {
    "ingest": syncing.ingest,
    "join": joining.beside_floor,
    "idle": idling.idle,
    "commands": looking.commands,
    "churn": churning.churn,
    "restart": syncing.restart,
    "bundle": delivering.bundle,
    "services": delivering.services,
}
# The floors of these are in part the ingest's time.
_NEED_INGEST = {"join", "restart"}
_FOR_LARGE = {"ingest", "restart"}
_GROWTH_PER_MEMBER = 1.2


async def run(stage, options):
    phases = set(options.phases)
    phases |= {"ingest"} if phases & _NEED_INGEST else set()
    shape, costs = Shape.of_objects(options.objects), {}
    for count in options.members:
        costs[count] = {}
        async for figure in _fleet(stage, options, count, shape, phases):
            if figure.grows:
                costs[count][figure.work] = figure
            yield figure.of(f"{count:,} members")
    if len(costs) > 1:
        few, many = min(costs), max(costs)
        for work, figure in costs[many].items():
            if before := costs[few].get(work):
                growth = Figure(f"growth to {many:,} members: {work}", figure.unit, figure.ours)
                target = _GROWTH_PER_MEMBER * many / few
                yield replace(growth, against=f"{few:,}", theirs=before.ours, target=target)
    if options.large and phases & _FOR_LARGE:
        shape = Shape.of_pods(options.pods)
        async for figure in _fleet(stage, options, options.large, shape, phases & _FOR_LARGE):
            yield figure.of(f"{options.large} members of {options.pods:,} pods")


async def _fleet(stage, options, count, shape, phases):
    async with trial_of(stage, options, count, shape) as trial:
        async for figure in joining.join(trial):
            yield figure
        for name, phase in _PHASES.items():
            if name in phases:
                async for figure in phase(trial):
                    yield figure
