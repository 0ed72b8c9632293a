"""Files that hold credentials."""

import os
import tempfile
from pathlib import Path


def write_private(path: Path, content: bytes) -> Path:
    """Readable only by its owner from the start, and replaced whole or not at all."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with os.fdopen(descriptor, "wb") as file:
        file.write(content)
    Path(draft).replace(path)
    return path


def cache_dir() -> Path:
    configured = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (configured if configured.is_absolute() else Path.home() / ".cache") / "muster"
