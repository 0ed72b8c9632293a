"""A local fleet that outlives the command which started it."""

import shlex
from pathlib import Path

from muster_cli import progress
from muster_cli.errors import Failure
from muster_cli.local.fleet import LocalFleet
from muster_cli.local.processes import Processes


async def up(directory: Path, *, members: int, bare: bool) -> None:
    fleet = LocalFleet(directory)
    down = f"muster dev down --dir {shlex.quote(str(directory))}"
    if running := fleet.processes.running():
        expected = 1 + (members + 1) * (2 if bare else 3)
        if len(running) != expected:
            raise Failure(f"another fleet, or part of one, runs in {directory}. Run: {down}")
        progress.done(f"The fleet in {directory} is already up")
    else:
        try:
            await fleet.start_clusters(members)
            if not bare:
                await fleet.fill()
                await fleet.start_hub()
                for cluster in fleet.members:
                    await fleet.join(cluster)
                await fleet.export()
        except BaseException:
            await fleet.processes.stop_all()
            raise
    print(f"export KUBECONFIG={shlex.quote(str(fleet.kubeconfig))}")
    progress.note(f"Stop it with: {down}")


async def down(directory: Path) -> None:
    stopped = await Processes(directory).stop_all()
    progress.done(
        f"Stopped {len(stopped)} processes" if stopped else f"Nothing runs in {directory}"
    )
