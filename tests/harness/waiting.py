"""Waits for a state instead of sleeping."""

import asyncio
import inspect

_POLL_SECONDS = 0.05


async def eventually(check, timeout=30):
    """Calls `check`, sync or async, until it returns something truthy, and returns that.

    An `AssertionError` means "not yet", and any other error is raised at once. A check that only
    asserts must end with `return True`.
    """
    __tracebackhide__ = True
    last, cause = "it never returned", None
    try:
        async with asyncio.timeout(timeout) as deadline:
            while True:
                try:
                    value = check()
                    if inspect.isawaitable(value):
                        value = await value
                    if value:
                        return value
                    last, cause = f"it last returned {value!r}", None
                except AssertionError as error:
                    last, cause = f"it last failed with: {error}", error
                await asyncio.sleep(_POLL_SECONDS)
    except TimeoutError:
        if not deadline.expired():
            raise
    name = getattr(check, "__name__", "the check")
    raise AssertionError(f"{name} did not hold within {timeout} s: {last}") from cause
