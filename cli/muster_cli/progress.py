"""Progress, warnings and errors. They go to standard error, and data to standard output."""

import os
import sys

from muster_cli.output.text import printable


def done(text: str) -> None:
    _say("✓", "32", text)


def note(text: str) -> None:
    _say("·", "2", text)


def warn(text: str) -> None:
    _say("!", "33", text)


def fail(text: str) -> None:
    _say("✗", "31", text)


def _say(mark: str, colour: str, text: str) -> None:
    if sys.stderr.isatty() and "NO_COLOR" not in os.environ:
        mark = f"\x1b[{colour}m{mark}\x1b[0m"
    print(mark, printable(text), file=sys.stderr, flush=True)
