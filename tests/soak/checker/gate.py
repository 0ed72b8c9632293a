"""ReadyToJoin is never True without access and a complete sync. No I/O."""

import json
from collections.abc import Iterator
from datetime import datetime

from tests.soak.checker.audit import Write
from tests.soak.declared import Declared


class Gate:
    """Takes every write to the hub cluster, in order."""

    def __init__(self, declared: Declared) -> None:
        self.openings = 0
        """Statuses with ReadyToJoin that it has judged."""
        self._declared = declared
        self._revoked: dict[str, datetime | None] = {}

    def judge(self, write: Write) -> Iterator[str]:
        if write.of.resource == "rolebindings":
            member = write.of.namespace.removeprefix("muster-member-")
            if not write.deletes:
                self._revoked[member] = None
            elif write.succeeded:
                self._revoked[member] = write.ended
        elif write.of.resource == "memberclusters" and write.result and write.succeeded:
            conditions = json.loads(bytes(write.result))["status"].get("conditions", ())
            holding = {each["type"] for each in conditions if each["status"] == "True"}
            if "ReadyToJoin" in holding:
                self.openings += 1
                for lack in self._lacks(write.of.name, holding, write.began):
                    yield f"ReadyToJoin without {lack}: {write}"

    def _lacks(self, member: str, holding: set[str], when: datetime) -> Iterator[str]:
        yield from sorted({"AccessGranted", "InitialSyncComplete"} - holding)
        if member not in self._revoked or (self._revoked[member] or when) < when:
            yield "a RoleBinding"
        listed = self._declared.listed.get(member)
        if listed is None or listed > when:
            yield "a snapshot of every kind"
