"""The tree of commands, and their exit codes."""

import itertools
from typing import Annotated

import typer

from muster_cli import progress
from muster_cli.commands import bundle, check, dev, get, hub, join, member, members, overview
from muster_cli.errors import Failure, Usage
from muster_proto.version import VERSION

_SHARED_OPTIONS = ("--kubeconfig", "--context")

app = typer.Typer(rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
for commands in (dev.top_level, join.app, members.app, get.app, overview.app, check.app):
    app.add_typer(commands)
app.add_typer(bundle.app, name="bundle")
app.add_typer(hub.app, name="hub")
app.add_typer(member.app, name="member")
app.add_typer(dev.app, name="dev")


@app.callback(invoke_without_command=True)
def muster(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Join Kubernetes clusters into a fleet, and see all of them live.

    --kubeconfig, --context and KUBECONFIG work as in kubectl. They name the hub cluster, except
    for `muster member`, where they name the member.
    """
    if version or context.invoked_subcommand is None:
        print(f"muster {VERSION}" if version else context.get_help())
        raise typer.Exit


def invoke(args: list[str]) -> int:
    try:
        code = app(_shared_options_last(args), prog_name="muster", standalone_mode=False)
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "muster")
        progress.fail(f"{' '.join(error.format_message().split())} See: {command} --help")
        return 2
    except Failure as error:
        progress.fail(str(error))
        return 2 if isinstance(error, Usage) else 1
    return code if isinstance(code, int) else 0


def is_daemon(args: list[str]) -> bool:
    return _shared_options_last(args)[:2] in (["hub", "run"], ["member", "run"])


def _shared_options_last(args: list[str]) -> list[str]:
    """kubectl takes these before the command too."""
    shared: list[str] = []
    rest: list[str] = []
    remaining = iter(args)
    for arg in remaining:
        if arg.partition("=")[0] in _SHARED_OPTIONS:
            shared += [arg] if "=" in arg else [arg, *itertools.islice(remaining, 1)]
        else:
            rest.append(arg)
    return rest + shared
