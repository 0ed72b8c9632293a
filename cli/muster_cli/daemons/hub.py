"""Runs the hub until it is stopped."""

from muster_cli.daemons.logged import logged
from muster_cli.errors import Failure
from muster_cli.fleet.hub import require_installed
from muster_hub.hub import Options
from muster_hub.inventory.errors import InventoryError
from muster_hub.metrics import measure
from muster_hub.opening import open_hub
from muster_kube.client import Client
from muster_kube.daemon.holder import LeaseLost
from muster_kube.daemon.operations import serving
from muster_kube.errors import first_of
from muster_kube.kubeconfig import Target


async def serve(target: Target, options: Options, metrics: tuple[str, int] | None) -> None:
    with logged():
        await _serve(target, options, metrics)


async def _serve(target: Target, options: Options, metrics: tuple[str, int] | None) -> None:
    try:
        async with (
            Client(target) as client,
            open_hub(client, options) as (hub, lease),
            serving(metrics, is_ready=lambda: hub.is_serving, measure=lambda: measure(hub)),
        ):
            await require_installed(client)
            await hub.run(lease)
    except* LeaseLost as errors:
        raise Failure(f"the hub has lost its Lease: {first_of(errors)}. Start it again") from None
    except* InventoryError as errors:
        raise Failure(str(first_of(errors))) from None
