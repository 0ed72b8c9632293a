"""Says on standard error which members the hub cannot vouch for."""

from collections.abc import Mapping

from muster_cli import progress

OWN_LINES = 10


class GapTeller:
    """Speaks only of what has changed since it last did."""

    def __init__(self, things: str = "rows") -> None:
        self._things = things
        self._told: Mapping[str, str] = {}
        self._interrupted = False

    def interrupted(self, why: str) -> None:
        self._interrupted = True
        progress.warn(f"Reconnecting, because {why}")

    def tell(self, gaps: Mapping[str, str]) -> None:
        if self._interrupted:
            progress.note("The watch has resumed")
        by_reason: dict[str, list[str]] = {}
        for member, reason in gaps.items():
            if self._told.get(member) != reason:
                by_reason.setdefault(reason, []).append(member)
        for reason, members in by_reason.items():
            for member in members[:OWN_LINES]:
                progress.warn(f"{member} {reason}. Its {self._things} may be old or missing")
            if rest := members[OWN_LINES:]:
                progress.warn(f"The same goes for {', '.join(rest)}")
        if recovered := sorted(self._told.keys() - gaps.keys()):
            progress.note(f"No longer in doubt: {', '.join(recovered)}")
        self._told, self._interrupted = gaps, False
