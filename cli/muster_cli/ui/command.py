"""`muster ui`."""

import asyncio
import tempfile
import threading
import webbrowser
from pathlib import Path

from muster_cli import progress
from muster_cli.client import Fleet
from muster_cli.ui.server import serving


async def ui(fleet: Fleet, *, port: int, open_browser: bool) -> None:
    await fleet.members()  # A wrong context or a missing right is best told in the terminal.
    async with serving(fleet, port) as url:
        print(url, flush=True)
        progress.note("Whoever has this address sees the fleet as you. Press Ctrl-C to stop")
        with tempfile.TemporaryDirectory(prefix="muster-ui-") as private:
            if open_browser:
                # A browser may not return until it is closed, and must not hold up our exit.
                threading.Thread(target=_open, args=(url, Path(private)), daemon=True).start()
            await asyncio.Event().wait()


def _open(url: str, private: Path) -> None:
    """By way of a file, because every user of this machine can read a command line."""
    page = private / "open.html"
    page.write_text(f'<meta http-equiv="refresh" content="0; url={url}">')
    if not webbrowser.open(page.as_uri()):
        progress.warn("No browser was found. Open the address yourself")
