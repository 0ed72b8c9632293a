"""Label and field selectors. A text is accepted here exactly when an API server accepts it."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from muster_kube.syntax.names import check_label


class SelectorError(ValueError):
    """Its message is one line, with the cause and the valid form."""


class Operator(Enum):
    IN = auto()
    NOT_IN = auto()
    EXISTS = auto()
    DOES_NOT_EXIST = auto()
    GREATER_THAN = auto()
    LESS_THAN = auto()


@dataclass(frozen=True)
class Requirement:
    """Equality is IN with one value, and inequality NOT_IN. Parsed values are sorted and unique."""

    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case Operator.IN:
                return value in self.values
            case Operator.NOT_IN:
                return value not in self.values
            case Operator.EXISTS:
                return value is not None
            case Operator.DOES_NOT_EXIST:
                return value is None
            case Operator.GREATER_THAN:
                return (number := int64(value)) is not None and number > int(self.values[0])
            case Operator.LESS_THAN:
                return (number := int64(value)) is not None and number < int(self.values[0])


@dataclass(frozen=True)
class FieldRequirement:
    field: str
    equal: bool
    value: str


def matches(requirements: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    return all(requirement.matches(labels) for requirement in requirements)


def parse_labels(text: str) -> tuple[Requirement, ...]:
    """The requirements in the order written. An empty text has none, and so selects everything."""
    try:
        return tuple(_LabelParser(text).requirements())
    except ValueError as error:
        raise SelectorError(f"invalid label selector {text!r}: {error}") from None


def parse_fields(text: str) -> tuple[FieldRequirement, ...]:
    """Checks the grammar only: which fields exist depends on the kind."""
    try:
        return tuple(_field_requirement(term) for term in _FIELD_TERM.findall(text))
    except ValueError as error:
        raise SelectorError(f"invalid field selector {text!r}: {error}") from None


_INTEGER = re.compile(r"[-+]?[0-9]{1,63}")


def int64(text: str | None) -> int | None:
    if text is None or not _INTEGER.fullmatch(text):
        return None
    return number if -(2**63) <= (number := int(text)) < 2**63 else None


# Kubernetes drops a NUL that directly follows a token, and stops reading at any other.
_TOKEN = re.compile(r"[ \t\r\n]*([=!]=|[=!(),<>]|[^=!(),<> \t\r\n\0]+)\0?")
_END = ""
_PUNCTUATION = frozenset({"=", "==", "!=", "!", "(", ")", ",", "<", ">", _END})
_OPERATORS = {
    "=": Operator.IN,
    "==": Operator.IN,
    "in": Operator.IN,
    "!=": Operator.NOT_IN,
    "notin": Operator.NOT_IN,
    ">": Operator.GREATER_THAN,
    "<": Operator.LESS_THAN,
}


class _LabelParser:
    """`in` and `notin` are operators only after a key. Anywhere else they are ordinary words."""

    def __init__(self, text: str) -> None:
        self._tokens: deque[str] = deque()
        position = 0
        while token := _TOKEN.match(text, position):
            self._tokens.append(token[1])
            position = token.end()
        self._tokens.append(_END)

    def requirements(self) -> Iterator[Requirement]:
        if self._next == _END:
            return
        yield self._requirement()
        while self._accept(","):
            yield self._requirement()
        if self._next != _END:
            raise self._expected("',' or the end")

    def _requirement(self) -> Requirement:
        negated = self._accept("!")
        key = self._word("a label key")
        check_label(key, "")
        if negated:
            return Requirement(key, Operator.DOES_NOT_EXIST)
        if self._next in (",", _END):
            return Requirement(key, Operator.EXISTS)
        if self._next not in _OPERATORS:
            raise self._expected("one of " + ", ".join(_OPERATORS))

        symbol = self._tokens.popleft()
        values = self._value_set() if symbol in ("in", "notin") else [self._value()]
        for value in values:
            check_label(key, value)
        if symbol in ("<", ">") and int64(values[0]) is None:
            raise ValueError(f"{values[0]!r} is not a 64-bit integer, as in {key}{symbol}3")
        return Requirement(key, _OPERATORS[symbol], tuple(sorted(set(values))))

    def _value(self) -> str:
        return "" if self._next in (",", _END) else self._word("a label value")

    def _value_set(self) -> list[str]:
        if not self._accept("("):
            raise self._expected("'('")
        values = []
        commas = 0
        while True:
            if self._next not in _PUNCTUATION:
                values.append(self._tokens.popleft())
                commas = 0
            elif self._next == ")" and commas and commas % 2 == 0:
                # Kubernetes 1.34 reads commas in pairs: it refuses (a,,) yet takes (a,,,).
                raise self._expected("a label value after ',,'")
            else:
                values.append("")
            if self._accept(")"):
                return values
            if not self._accept(","):
                raise self._expected("',' or ')'")
            commas += 1

    @property
    def _next(self) -> str:
        return self._tokens[0]

    def _accept(self, token: str) -> bool:
        if found := self._next == token:
            self._tokens.popleft()
        return found

    def _word(self, what: str) -> str:
        if self._next in _PUNCTUATION:
            raise self._expected(what)
        return self._tokens.popleft()

    def _expected(self, what: str) -> ValueError:
        found = "the end" if self._next == _END else repr(self._next)
        return ValueError(
            f"expected {what} but found {found}; the form is 'app=web,env in (dev,test),!canary'"
        )


_FIELD_TERM = re.compile(r"(?:\\.?|[^\\,])+", re.DOTALL)
_FIELD_OPERATOR = re.compile(r"(!=|==|=)")
_FIELD_VALUE = re.compile(r"(?:\\[\\,=]|[^\\,=])*")
_FIELD_ESCAPE = re.compile(r"\\(.)")


def _field_requirement(term: str) -> FieldRequirement:
    match _FIELD_OPERATOR.split(term, maxsplit=1):
        case [field, operator, value] if _FIELD_VALUE.fullmatch(value):
            return FieldRequirement(field, operator != "!=", _FIELD_ESCAPE.sub(r"\1", value))
        case [_, _, value]:
            raise ValueError(
                rf"{value!r} is not escaped properly; write \= \, and \\ for those three characters"
            )
        case _:
            raise ValueError(f"{term!r} has no operator; the form is field=value or field!=value")
