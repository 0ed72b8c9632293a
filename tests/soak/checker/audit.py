"""The API servers' own record of writes. Unlike a watch, it names the writer and has no gaps."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import msgspec

_WRITES = ["create", "update", "patch", "delete", "deletecollection"]
_STATUS = [{"group": "muster.dev", "resources": ["memberclusters/status"]}]
_BINDINGS = [{"group": "rbac.authorization.k8s.io", "resources": ["rolebindings"]}]
_UNSTORED = [{"group": "authorization.k8s.io"}, {"group": "authentication.k8s.io"}]
_WHEN_DONE = {"verbs": _WRITES, "omitStages": ["RequestReceived"]}
POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitManagedFields": True,
    "rules": [
        {"level": "None", "resources": _UNSTORED},
        {"level": "RequestResponse", "resources": _STATUS, **_WHEN_DONE},
        # Also when received: a server may be killed between a write and its record.
        {"level": "Metadata", "resources": _BINDINGS, "verbs": _WRITES},
        {"level": "Metadata", "userGroups": ["system:serviceaccounts"], **_WHEN_DONE},
    ],
}


def flags(policy: Path, log: Path) -> list[str]:
    never_rotate = "--audit-log-maxsize=100000"
    return [f"--audit-policy-file={policy}", f"--audit-log-path={log}", never_rotate]


class _Reference(msgspec.Struct):
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""


class _Answer(msgspec.Struct):
    code: int = 0


class _User(msgspec.Struct):
    username: str


class Write(msgspec.Struct):
    verb: str
    user: _User
    began: datetime = msgspec.field(name="requestReceivedTimestamp")
    ended: datetime = msgspec.field(name="stageTimestamp")
    of: _Reference = msgspec.field(name="objectRef", default_factory=_Reference)
    answer: _Answer = msgspec.field(name="responseStatus", default_factory=_Answer)
    result: msgspec.Raw = msgspec.field(name="responseObject", default_factory=msgspec.Raw)

    @property
    def succeeded(self) -> bool:
        return 200 <= self.answer.code < 300

    @property
    def is_musters(self) -> bool:
        return self.user.username.startswith("system:serviceaccount:muster-")

    @property
    def deletes(self) -> bool:
        return self.verb.startswith("delete")

    def __str__(self) -> str:
        of = self.of
        return f"{self.verb} {of.resource} {of.namespace}/{of.name} at {self.began:%T.%f}"


class Log:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0

    def news(self) -> Iterator[Write]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                # A kill can cut a line short, and the next server then goes on in the same line.
                start = line.rindex(b'{"kind":"Event","apiVersion":"audit.k8s.io')
                yield msgspec.json.decode(line[start:], type=Write)
