"""Installs, upgrades and removes a member's agent."""

from collections.abc import Mapping
from pathlib import Path

from muster_cli import progress
from muster_cli.errors import Failure
from muster_cli.install import credentials
from muster_cli.install.grants import AgentOptions, granted
from muster_cli.install.installation import Installation
from muster_kube.client import Client
from muster_kube.kubeconfig import Target
from muster_kube.models import ConfigMap, Secret
from muster_member import names
from muster_member.identity import Identity, Membership

AGENT = Installation(
    folder="member_manifests",
    namespace=names.NAMESPACE,
    account=names.SERVICE_ACCOUNT,
    options=AgentOptions,
    grants=granted,
)


async def membership(client: Client) -> Membership | None:
    secret = await client.get(Secret, names.IDENTITY_SECRET, names.NAMESPACE)
    return Identity.read(secret).membership


async def prepare(
    client: Client, changes: Mapping[str, object], kubeconfig: Path | None
) -> AgentOptions:
    """Checks, and changes nothing."""
    options = AGENT.changed(await AGENT.installed(client), changes)
    credentials.check_destination(kubeconfig, account=AGENT.account, image=options.image)
    return options


async def install(client: Client, options: AgentOptions, kubeconfig: Path | None) -> None:
    await AGENT.apply(client, AGENT.render(options))
    progress.done(f"Installed the agent on {client.context.name}")
    if kubeconfig:
        await credentials.write_kubeconfig(
            client, kubeconfig, account=AGENT.account, namespace=AGENT.namespace
        )


async def upgrade(target: Target, changes: Mapping[str, object], kubeconfig: Path | None) -> None:
    async with Client(target) as client:
        if await AGENT.installed(client) is None:
            raise Failure(
                f"{client.context.name} has no agent that this command installed. "
                "Upgrade it the way it was installed, or install one with: muster join"
            )
        await install(client, await prepare(client, changes, kubeconfig), kubeconfig)


async def uninstall(target: Target) -> None:
    async with Client(target) as client:
        await AGENT.installed(client)
        await remove(client)


async def remove(client: Client) -> None:
    state = (
        (Secret.resource, names.INVITATION_SECRET),
        (Secret.resource, names.IDENTITY_SECRET),
        (ConfigMap.resource, names.STANDING_CONFIG_MAP),
    )
    await AGENT.remove(client, state=state)
    progress.done(f"Removed the agent from {client.context.name}")
