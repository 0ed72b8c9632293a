"""Whole commands that look at the fleet."""

import json
import statistics
import time

import aiohttp

from tests.bench.meter import say, settle
from tests.bench.thousand.trial import Figure

_ROUNDS = 3


async def commands(trial):
    fleet, everyone, last = trial.fleet, len(trial.names), trial.names[-1]
    pod = next(iter(await trial.members.holds(last, "pods"))).partition("/")[2]

    async def run(*args, lines):
        # A `check` that finds a fault has still done its work.
        result = await fleet.muster(*args, check=args != ("check",))
        if result.code:
            say(f"check found a fault:\n{result.out}")
        assert result.out.count("\n") >= lines, result
        return time.monotonic()

    await settle()
    for work, action in (
        ("`members`", lambda: run("members", lines=everyone)),
        ("`members -o yaml`", lambda: run("members", "-o", "yaml", lines=everyone)),
        ("`describe`", lambda: run("describe", last, lines=10)),
        ("`wait`", lambda: run("wait", last, "--for", "ReadyToJoin", lines=0)),
        ("`label`", lambda: run("label", last, "timed=yes", lines=0)),
        ("`invite`", lambda: run("invite", last, lines=1)),
        ("`top`", lambda: run("top", lines=everyone)),
        ("`check`", lambda: run("check", lines=1)),
        ("`get` of one pod by name", lambda: run("get", "pods", pod, "-A", lines=2)),
        ("`get nodes`", lambda: run("get", "nodes", lines=everyone)),
        ("`ui`, to the dashboard's first data", lambda: _dashboard(fleet, everyone)),
    ):
        times = []
        with trial.measuring() as cost:
            for _ in range(_ROUNDS):
                began = time.monotonic()
                times.append(await action() - began)
        median = statistics.median(times) * 1000
        yield Figure(work, "ms", median, generator=cost.generator / _ROUNDS)


async def _dashboard(fleet, everyone):
    process = await fleet.spawn("ui")
    try:
        url, _, token = (await process.stdout.readline()).decode().strip().partition("#token=")
        options = {"headers": {"Authorization": f"Bearer {token}"}, "read_bufsize": 2**26}
        async with aiohttp.request("GET", f"{url}api/fleet", **options) as response:
            while (line := await response.content.readline()) != b"event: message\n":
                assert line, "the feed ended without data"
            data = await response.content.readline()
            arrived = time.monotonic()
        assert len(json.loads(data.removeprefix(b"data: "))["changed"]) == everyone
        return arrived
    finally:
        process.kill()
        await process.communicate()
