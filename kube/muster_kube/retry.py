"""The one backoff that every retry in Muster uses."""

import copy
from collections.abc import Awaitable, Callable
from typing import TypeVar

import tenacity

from muster_kube.errors import ApiError, KubeError

T = TypeVar("T")


def backoff(attempt: tenacity.RetryCallState, *, cap: float, failures: int | None = None) -> float:
    """Exponential with full jitter from 50 ms to `cap`, and never less than a server asked for.

    Loops whose attempts run for a long time count `failures` themselves, and reset the count once
    an attempt has worked for a while.
    """
    counted = copy.copy(attempt)
    if failures is not None:
        counted.attempt_number = failures + 1
    wait = tenacity.wait_random_exponential(multiplier=0.05, max=cap)(counted)
    error = attempt.outcome.exception() if attempt.outcome else None
    return max(wait, min(error.retry_after, 60)) if isinstance(error, ApiError) else wait


async def patiently(action: Callable[[], Awaitable[T]], *, seconds: float) -> T:
    """Repeats `action` over transient failures, conflicts included, for up to `seconds`."""
    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(lambda e: isinstance(e, KubeError) and e.transient),
        wait=lambda attempt: backoff(attempt, cap=2),
        stop=tenacity.stop_after_delay(seconds),
        reraise=True,
    )

    async def attempt() -> T:  # tenacity awaits only what is declared `async`, not a lambda.
        return await action()

    return await retrying(attempt)
