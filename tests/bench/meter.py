"""Measures processes from outside, and reports figures as ratios within one run."""

import asyncio
import re
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Figure:
    """`ours / theirs` should be at most `target`."""

    work: str
    unit: str
    ours: float
    against: str = ""
    theirs: float | None = None
    target: float | None = None

    def row(self):
        cells = [self.work, f"{_short(self.ours)} {self.unit}", "", "", ""]
        if self.theirs:
            cells[2] = f"{self.against}: {_short(self.theirs)} {self.unit}"
            cells[3] = f"{self.ours / self.theirs:.3g}"
        if self.target is not None:
            met = self.ours <= self.target * (1 if self.theirs is None else self.theirs)
            cells[4] = f"{self.target:.3g}, {'met' if met else '**missed**'}"
        return f"| {' | '.join(cells)} |"


HEADER = "| work | Muster | beside | ratio | target |\n|---|---|---|---|---|"


def _short(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def say(text):
    print(f"· {text}", file=sys.stderr, flush=True)


def cpu(pid):
    """User and system seconds of all threads."""
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def peak_mb(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024


def percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


async def timed(action):
    """Milliseconds."""
    began = time.perf_counter()
    await action
    return (time.perf_counter() - began) * 1000


async def command(*argv, env=None, input=None):
    """Runs a whole command to its end, and returns what it printed."""
    process = await asyncio.create_subprocess_exec(
        *map(str, argv),
        env=env,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    out, err = await process.communicate(input)
    assert process.returncode == 0, err.decode()
    return out


async def medians(*actions, rounds):
    """Milliseconds for each, taken in turn so that a noisy moment hits them alike."""
    times = [[await timed(action()) for action in actions] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


async def settle():
    """Waits for the machine to go quiet after setting up, for at most half a minute."""
    for _ in range(60):
        if await asyncio.to_thread(psutil.cpu_percent, 0.5) < 15:
            return
