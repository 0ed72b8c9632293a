"""What `bundle apply` would make of a bundle. `bundle diff` shows the same."""

from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from muster_cli.errors import Failure
from muster_hub.bundles.api import OPERATORS, Bundle, BundleSpec, Expression, Selector
from muster_hub.bundles.manifests import Document, RenderError, checked, normalised
from muster_kube.syntax.selectors import Operator, parse_labels


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """`None` keeps what the bundle has."""

    documents: list[Document] | None
    member_selector: Selector | None
    members: tuple[str, ...] | None
    changes: dict[str, object]

    def spec(self, name: str, current: BundleSpec) -> BundleSpec:
        """A Bundle among the documents gives the rest of the spec, such as its stages."""
        spec = current
        if self.documents is not None:
            is_bundle = (Bundle.resource.api_version, Bundle.resource.kind)
            own = [d for d in self.documents if (d["apiVersion"], d["kind"]) == is_bundle]
            declared = _declared(name, own)
            manifests = (
                *(declared.manifests if declared else ()),
                *(d for d in self.documents if d not in own),
            )
            # A pause is a brake that someone has put on, and only `resume` takes it off.
            spec = (
                replace(declared, paused=declared.paused or current.paused) if declared else current
            )
            try:
                spec = replace(spec, manifests=tuple(normalised(each, "") for each in manifests))
                checked(spec.manifests)
            except RenderError as error:
                raise Failure(str(error)) from error
        changes = self.changes | {"member_selector": self.member_selector, "members": self.members}
        return replace(spec, **{k: v for k, v in changes.items() if v is not None})


def selector_of(text: str) -> Selector:
    names = {operator: name for name, operator in OPERATORS.items()}
    labels: dict[str, str] = {}
    expressions = []
    for each in parse_labels(text):
        if each.operator not in names:
            raise ValueError("a bundle's selector cannot use < or >")
        if each.operator is Operator.IN and len(each.values) == 1 and each.key not in labels:
            labels[each.key] = each.values[0]
        else:
            expressions.append(
                Expression(key=each.key, operator=names[each.operator], values=each.values)
            )
    return Selector(match_labels=labels, match_expressions=tuple(expressions))


def _declared(name: str, bundles: list[Document]) -> BundleSpec | None:
    if not bundles:
        return None
    if [each["metadata"]["name"] for each in bundles] != [name]:
        raise Failure(f"the files may hold one Bundle, and it must be named {name}")
    given = bundles[0].get("spec") or {}
    try:
        spec = msgspec.convert(given, BundleSpec)
    except msgspec.ValidationError as error:
        raise Failure(f"the spec of the Bundle {name} is not valid: {error}") from error
    _refuse_unknown(given, spec, "spec")
    return spec


def _refuse_unknown(given: object, parsed: object, path: str) -> None:
    """A misspelt memberSelector would otherwise choose the whole fleet."""
    if isinstance(given, dict) and isinstance(parsed, msgspec.Struct):
        fields = {field.encode_name: field.name for field in msgspec.structs.fields(parsed)}
        for key, value in given.items():
            if key not in fields:
                raise Failure(f"{path} has no field {key!r}. It has: {', '.join(fields)}")
            _refuse_unknown(value, getattr(parsed, fields[key]), f"{path}.{key}")
    elif isinstance(given, list) and isinstance(parsed, tuple):
        for index, pair in enumerate(zip(given, parsed, strict=True)):
            _refuse_unknown(*pair, f"{path}[{index}]")
