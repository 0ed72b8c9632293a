"""Stops a process that the test has started, for a while."""

import contextlib

import psutil


@contextlib.contextmanager
def frozen(pid):
    """With its children. The parent stops first, so that it starts no more of them."""
    family = []
    with contextlib.suppress(psutil.NoSuchProcess):
        family.append(parent := psutil.Process(pid))
        parent.suspend()
        family += parent.children(recursive=True)
    try:
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()
