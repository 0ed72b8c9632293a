"""What is stored in a form that this version cannot read is refused, never taken for empty."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from muster_hub.identity.authority import Authority
from muster_hub.identity.record import Record
from muster_kube.errors import ConfigError
from muster_kube.models import Secret
from muster_member.identity.record import Identity


@pytest.mark.parametrize(
    ("key", "read"),
    [
        ("enrolment.json", lambda secret: Record.read("edge", secret)),
        ("identity.json", Identity.read),
    ],
)
def test_a_damaged_or_newer_record_is_refused(key, read):
    assert read(Secret(data={key: b'{"format": 1, "member": "edge"}'})).format == 1
    for content, cause in (
        (b'{"format": 1', "damaged"),
        (b'{"format": 2, "member": "edge"}', "newer Muster"),
    ):
        with pytest.raises(ConfigError, match=cause):
            read(Secret(data={key: content}))


def test_a_damaged_or_newer_ca_is_refused():
    authority, another = (Authority.new(datetime.now(UTC)) for _ in range(2))
    secret = authority.secret()
    assert Authority.read(secret) == authority
    for changes, cause in (
        ({"ca.key": another.key}, "damaged"),
        ({"ca.crt": b""}, "damaged"),
        ({"format": b"2"}, "format"),
    ):
        with pytest.raises(ConfigError, match=cause):
            Authority.read(replace(secret, data=secret.data | changes))
