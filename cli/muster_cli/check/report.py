"""Results as text, with a sample of each check's findings, or as JSON, with all of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import msgspec

from muster_cli.check.runner import Result, Status
from muster_cli.output.text import printable

_SAMPLE = 5
_LINE_LENGTH = 400
_MARKS = {Status.PASSED: "✓", Status.WARNING: "!", Status.FAILED: "✗", Status.NOT_CHECKED: "-"}


def as_json(results: Sequence[Result]) -> str:
    ok = all(result.status is not Status.FAILED for result in results)
    return msgspec.json.format(msgspec.json.encode({"ok": ok, "checks": results})).decode()


def as_text(results: Sequence[Result]) -> str:
    counts = Counter(result.status for result in results)
    summary = (
        f"{counts[Status.PASSED]} passed, {counts[Status.FAILED]} failed, "
        f"{counts[Status.WARNING]} warned, {counts[Status.NOT_CHECKED]} not checked"
    )
    return "\n".join(map(printable, (*_lines(results), "", summary)))


def _lines(results: Sequence[Result]) -> Iterator[str]:
    for reason, run in groupby(results, key=lambda result: result.reason):
        for result in run:
            yield f"{_MARKS[result.status]} {result.id}: {result.statement}"
            yield from (f"    {line}" for line in _details(result))
        if reason:
            yield f"    Not checked: {reason}"


def _details(result: Result) -> Iterator[str]:
    for finding in result.findings[:_SAMPLE]:
        line = ": ".join(filter(None, (finding.subject, finding.message)))
        yield line if len(line) <= _LINE_LENGTH else f"{line[:_LINE_LENGTH]}…"
    if (more := len(result.findings) - _SAMPLE) > 0:
        yield f"and {more} more, which -o json lists"
    if result.hint:
        yield f"→ {result.hint}"
