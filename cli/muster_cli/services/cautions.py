"""Says on standard error what a table of services has no room for."""

from muster_cli import progress
from muster_cli.client import Imports
from muster_cli.output.gaps import OWN_LINES, GapTeller
from muster_cli.services.wording import gaps_of, warnings_of


class Cautions:
    """Speaks only of what has changed since it last did."""

    def __init__(self) -> None:
        self._gaps = GapTeller("exports")
        self._told: set[str] = set()

    def interrupted(self, why: str) -> None:
        self._gaps.interrupted(why)

    def tell(self, imports: Imports) -> None:
        self._gaps.tell(gaps_of(imports))
        warnings = warnings_of(imports)
        new = [text for text in warnings if text not in self._told]
        for text in new[:OWN_LINES]:
            progress.warn(text)
        if rest := new[OWN_LINES:]:
            progress.warn(f"{len(rest)} more warnings are left out. See them all with -o yaml")
        self._told = set(warnings)
