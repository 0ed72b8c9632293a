"""Writes cli.md and api.md into a folder, from the commands and the CRDs. See `make generate`."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import typer

from muster_cli.commands.app import app
from muster_cli.install.hub import HUB

NOTICE = "<!-- Written by `make generate`, from {}. Edit those. -->\n"
SHARED = ("kubeconfig", "context")
BOUNDS = {
    "minimum": "at least {}",
    "maxItems": "at most {} items",
    "maxLength": "at most {} characters",
    "default": "default `{}`",
}
# Their insides are Kubernetes' own, and would be repeated at each use.
STANDARD = {"memberSelector": "label selector", "conditions": "list of conditions"}


def row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def cli() -> Iterator[str]:
    root = typer.main.get_command(app)
    yield NOTICE.format("the commands' own help")
    yield "# Commands\n"
    yield "Data goes to standard output, and progress to standard error. The exit code is 0 on"
    yield "success, 1 on failure and 2 on bad usage.\n"
    yield from command(root, typer.Context(root, info_name="muster"))


def command(it: Any, context: typer.Context) -> Iterator[str]:
    yield f"## `{context.command_path}`\n"
    yield inspect.cleandoc(it.help) + "\n"
    arguments = [p for p in it.params if p.param_type_name == "argument"]
    options = [p for p in it.params if p not in arguments and p.name not in SHARED]
    if arguments or options:
        yield "| argument or option | meaning |\n|---|---|"
        for parameter in (*arguments, *options):
            form, meaning = parameter.get_help_record(context)
            yield row(
                f"`{form.removesuffix(' <str>') if parameter in arguments else form}`", meaning
            )
        yield ""
    for name, inner in getattr(it, "commands", {}).items():
        yield from command(inner, typer.Context(inner, parent=context, info_name=name))


def api() -> Iterator[str]:
    yield NOTICE.format("the CRDs in deploy/hub/manifests")
    yield "# API\n"
    yield "`kubectl explain` shows the same."
    yield "[Troubleshooting](troubleshooting.md) has every condition and reason.\n"
    definitions = [m["spec"] for m in HUB.manifests() if m["kind"] == "CustomResourceDefinition"]
    for spec in reversed(definitions):
        (version,) = spec["versions"]
        schema = version["schema"]["openAPIV3Schema"]
        yield f"## {spec['names']['kind']}\n"
        yield f"`{spec['group']}/{version['name']}`, {spec['scope'].lower()}-scoped."
        yield schema["description"] + "\n"
        yield from (f"Rule: {rule}.\n" for rule in rules(schema))
        for part in ("spec", "status"):
            yield f"| `{part}` | type | meaning | rules |\n|---|---|---|---|"
            yield from fields(schema["properties"][part], "")
            yield ""


def fields(schema: Mapping[str, Any], path: str) -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        limits = ["required"] * (name in schema.get("required", ())) + rules(field)
        limits += (f"each: {rule}" for rule in rules(field.get("items", {})))
        kind = STANDARD.get(name) or type_of(field)
        yield row(f"`{path}{name}`", kind, field.get("description", ""), "; ".join(limits))
        if name not in STANDARD:
            yield from fields(field, f"{path}{name}.")
            yield from fields(field.get("items", {}), f"{path}{name}[].")


def type_of(field: Mapping[str, Any]) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    if "items" in field:
        return f"list of {type_of(field['items'])}s"
    if "additionalProperties" in field:
        return f"map of {type_of(field['additionalProperties'])}s"
    return str(field.get("type", "integer or string"))


def rules(field: Mapping[str, Any]) -> list[str]:
    bounds = [form.format(field[key]) for key, form in BOUNDS.items() if key in field]
    return bounds + [each["message"] for each in field.get("x-kubernetes-validations", ())]


if __name__ == "__main__":
    for page in (cli, api):
        Path(sys.argv[1], f"{page.__name__}.md").write_text("\n".join(page()), encoding="utf-8")
