"""Installs, upgrades and removes a member's agent."""

from collections.abc import Mapping
from pathlib import Path

from muster_cli import progress
from muster_cli.errors import Failure
from muster_cli.install import credentials, definitions, imports
from muster_cli.install.grants import AgentOptions, Manifests, granted
from muster_cli.install.installation import Installation
from muster_kube.client import Client
from muster_kube.kubeconfig import Target
from muster_kube.models import ConfigMap, Namespace, Secret, ServiceAccount
from muster_kube.resource import Metadata
from muster_member import names
from muster_member.identity.record import Identity, Membership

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
    for namespace in options.allow_namespace:
        if await client.get(Namespace, namespace) is None:
            raise Failure(
                f"{client.context.name} has no namespace {namespace}. "
                f"Create it, or withdraw the grant with --allow-namespace {namespace}-"
            )
    await definitions.to_write(client, _definitions(options))
    return options


async def install(client: Client, options: AgentOptions, kubeconfig: Path | None) -> None:
    await definitions.install(client, _definitions(options))
    await AGENT.apply(client, [m for m in AGENT.render(options) if m["kind"] != definitions.KIND])
    progress.done(f"Installed the agent on {client.context.name}")
    # Whatever the earlier options were, since an interrupted run has already saved these.
    if not options.enable_services:
        await imports.remove(client)
    if options.allow_apply:
        progress.warn(
            f"Whoever may write a Bundle on the hub is cluster-admin on {client.context.name}"
        )
    if kubeconfig:
        await credentials.write_kubeconfig(
            client, kubeconfig, account=AGENT.account, namespace=AGENT.namespace
        )


def _definitions(options: AgentOptions) -> Manifests:
    return [m for m in granted(options, AGENT.manifests) if m["kind"] == definitions.KIND]


async def upgrade(target: Target, changes: Mapping[str, object], kubeconfig: Path | None) -> None:
    async with Client(target) as client:
        if await AGENT.installed(client) is None:
            raise Failure(
                f"{client.context.name} has no agent that this command installed. "
                "Upgrade it the way it was installed, or install one with: muster join"
            )
        await install(client, await prepare(client, changes, kubeconfig), kubeconfig)


async def set_paused(target: Target, paused: bool) -> None:
    async with Client(target) as client:
        where = client.context.name
        if await client.get(ServiceAccount, AGENT.account, AGENT.namespace) is None:
            raise Failure(f"{where} has no agent. Pass the member's --context")
        if paused:
            metadata = Metadata(name=names.PAUSE_CONFIG_MAP, namespace=names.NAMESPACE)
            await client.apply(ConfigMap(metadata=metadata).manifest())
            progress.done(f"The agent on {where} writes nothing until: muster member resume")
        else:
            await client.delete(ConfigMap.resource, names.PAUSE_CONFIG_MAP, names.NAMESPACE)
            progress.done(f"The agent on {where} may write again")


async def uninstall(target: Target) -> None:
    async with Client(target) as client:
        await AGENT.installed(client)
        await remove(client)


async def remove(client: Client) -> None:
    ledgers = await client.list(ConfigMap, names.NAMESPACE, labels=names.LEDGER_LABEL)
    state = (
        (Secret.resource, names.INVITATION_SECRET),
        (Secret.resource, names.IDENTITY_SECRET),
        (ConfigMap.resource, names.STANDING_CONFIG_MAP),
        (ConfigMap.resource, names.PAUSE_CONFIG_MAP),
        *((ConfigMap.resource, ledger.metadata.name) for ledger in ledgers),
    )
    await AGENT.remove(client, state=state)
    await imports.remove(client)
    progress.done(f"Removed the agent from {client.context.name}")
