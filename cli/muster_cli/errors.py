"""Errors that end a command with one line instead of a traceback."""


class Failure(Exception):
    """The command could not do its job: exit 1. The text gives the cause, then the next step."""


class Usage(Failure):
    """The command line is wrong: exit 2."""
