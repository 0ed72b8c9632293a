"""`make soak`."""

import argparse
import asyncio
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.soak.options import Options
from tests.soak.run import Broken, Soak, say
from tests.soak.world import World


def parse() -> Options:
    parser = argparse.ArgumentParser(prog="make soak ARGS=...", description="See docs/soak.md.")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--store", choices=("sqlite", "postgres"), default=Options.store)
    parser.add_argument("--disk", choices=("tmpfs", "rlimit"), default=Options.disk)
    least = {"faults": 1, "seconds": 1, "rounds": 3, "agents": 1, "simulated": 4}
    for name in (*least, "longest", "patience", "rest"):
        parser.add_argument(f"--{name}", type=int, default=getattr(Options, name))
    given = vars(parser.parse_args())
    for name, value in least.items():
        if given[name] < value:
            parser.error(f"--{name} must be at least {value}")
    return Options(**given)


async def soak(options: Options, directory: Path) -> None:
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    began = time.monotonic()
    async with World.started(options, directory) as world:
        run = Soak(world)
        await run.run()
    first, last = (run.levels[number] for number in options.compared)
    print(
        f"Seed {options.seed} on {options.store} survived {run.inflicted.total()} of "
        f"{options.faults} faults in {time.monotonic() - began:.0f} s",
        f"faults: {_listed(run.inflicted)}",
        f"full disk: {'tmpfs' if world.disk.is_mounted else 'RLIMIT_FSIZE'}",
        f"slowest convergence: {max(run.recoveries):.1f} s",
        f"writes judged: {_listed(run.judged)}; {run.gate.openings} with ReadyToJoin",
        *(f"{name}: from {first[name]} to {last[name]}" for name in first),
        *(f"{name} ended by itself: {words}" for name, words in world.exits),
        sep="\n  ",
    )


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def main() -> None:
    options, directory = parse(), Path(tempfile.mkdtemp(prefix="muster-soak-"))
    say(f"{options}, with logs in {directory}")
    try:
        asyncio.run(soak(options, directory))
    except Broken as broken:
        sys.exit(f"{broken}\n✗ Seed {options.seed} broke an invariant. Logs are in {directory}")
    shutil.rmtree(directory)


main()
