"""Many members in one process: real agents, each on its own connection, over made-up clusters.

    async with simulated(Shape.of_objects(2000), ["edge-0", "edge-1"]) as members:
        await enrol(fleet.client, members)
        await members.plan(rate=100, seconds=5)
        await members.churn()
        pods = await members.holds("edge-0", "pods")

The methods of `members` are those of `Crowd`, called in its process.
"""

from tests.harness.simulated.clusters import Shape
from tests.harness.simulated.inviting import enrol
from tests.harness.simulated.remote import simulated

__all__ = ["Shape", "enrol", "simulated"]
