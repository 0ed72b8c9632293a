"""A reported object in the JSON shape that Kubernetes gives it.

Each message's converter is compiled from its descriptor on first use. So objects.proto stays the
only list of fields, and no time goes on asking what a field is while thousands of objects pass.
"""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Any, cast

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message

from muster_proto import objects_pb2 as objects
from muster_proto.kinds import Kind, Reported, text_of

Document = dict[str, Any]

_EPOCH = datetime.fromisoformat("1970-01-01")


def document(kind: Kind[Reported], obj: Reported, member: str, stale: bool) -> Document:
    """The object's own keys are sorted, as kubectl prints them."""
    fields = _converter(cast(Message, obj).DESCRIPTOR)(obj)
    head = {"apiVersion": kind.api_version, "kind": kind.name, "member": member, "stale": stale}
    return head | fields


@cache
def _converter(message: Descriptor) -> Callable[[Any], Document]:
    """For a Condition, the source that this compiles begins:

    def convert(message):
        out = {}
        if value := last_transition_time(message.last_transition_time):
            out['lastTransitionTime'] = value
        if value := message.reason:
            out['reason'] = value if type(value) is str else text_of(value)
    """
    scope: dict[str, Any] = {"text_of": text_of, "_sorted_map": _sorted_map}
    lines = ["def convert(message):", "    out = {}"]
    for field in sorted(message.fields, key=lambda field: field.json_name):
        condition, value = _expressions(field)
        lines += [f"    if {condition}:", f"        out[{field.json_name!r}] = {value}"]
        if field.message_type:
            scope[field.name] = _value_converter(field.message_type)
    lines.append("    return out")
    exec(compile("\n".join(lines), f"<converter of {message.full_name}>", "exec"), scope)
    convert: Callable[[Any], Document] = scope["convert"]
    return convert


def _expressions(field: FieldDescriptor) -> tuple[str, str]:
    """When the field is written, and as what. A message's converter goes by its field's name."""
    read = f"message.{field.name}"
    if field.message_type:
        if field.message_type.GetOptions().map_entry:
            return f"value := {read}", f"_sorted_map(value, {field.name})"
        if field.message_type is objects.Time.DESCRIPTOR and not field.is_repeated:
            return f"value := {field.name}({read})", "value"
        convert = field.name + "({0})"
    elif field.type == FieldDescriptor.TYPE_STRING:
        convert = "{0} if type({0}) is str else text_of({0})"
    else:
        convert = "{0}"

    if field.is_repeated:
        # A slice is a plain list, which is quicker to walk than protobuf's own container.
        return f"value := {read}", f"[{convert.format('item')} for item in value[:]]"
    if field.has_presence:
        return f"message.HasField({field.name!r})", convert.format(read)
    return f"value := {read}", convert.format("value")


def _value_converter(message: Descriptor) -> Callable[[Any], object]:
    if message.GetOptions().map_entry:
        values = message.fields_by_name["value"].message_type
        return _value_converter(values) if values else text_of
    return _WRITTEN_AS_SCALARS.get(message) or _converter(message)


def _sorted_map(entries: Mapping[str, Any], convert: Callable[[Any], object]) -> Document:
    # Protobuf cannot look up a key that is not UTF-8, and no API server accepts one.
    keys = sorted([key for key in entries if isinstance(key, str)])
    return {key: convert(entries[key]) for key in keys}


def _time(time: objects.Time) -> str | None:
    return rfc3339(seconds) if (seconds := time.seconds) else None


@lru_cache(maxsize=256)  # The times within one object mostly repeat.
def rfc3339(seconds: int) -> str | None:
    try:
        return (_EPOCH + timedelta(0, seconds)).isoformat() + "Z"
    except OverflowError:  # The format has no year past 9999.
        return None


def _quantity(quantity: objects.Quantity) -> str:
    return text_of(quantity.string)


def _int_or_string(either: objects.IntOrString) -> int | str:
    return text_of(either.str_val) if either.type else either.int_val


_WRITTEN_AS_SCALARS: dict[Descriptor, Callable[[Any], object]] = {
    objects.Time.DESCRIPTOR: _time,
    objects.Quantity.DESCRIPTOR: _quantity,
    objects.IntOrString.DESCRIPTOR: _int_or_string,
}
