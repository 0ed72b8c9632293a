"""An invitation survives mail, chat and editors, or says what became of it."""

import textwrap
from datetime import UTC, datetime, timedelta

import pytest

from muster_hub.identity.authority import Authority
from muster_proto.certificates import Claim, Role, load_key, new_key
from muster_proto.channel import Pass
from muster_proto.invitation import InvalidInvitation, Invitation


def invitation():
    now, key = datetime.now(UTC), new_key()
    authority, claim = Authority.new(now), Claim(Role.INVITATION, "edge")
    issued = authority.issue(claim, load_key(key).public_key(), now=now, lifetime=timedelta(1))
    return Invitation.of(
        Pass(addresses=("hub.test:7443",), authorities=authority.root, certificate=issued, key=key)
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda text: f"{text}\n".encode(),
        lambda text: f"\n  {text}\u00a0\r\n".encode("utf-8-sig"),
        lambda text: "\r\n    ".join(textwrap.wrap(text, 64)).encode(),
    ],
)
def test_white_space_does_no_harm(save):
    sent = invitation()
    assert Invitation.decode(save(sent.encode())) == sent


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda text: b"\n", "empty"),
        (lambda text: f'"{text}"'.encode(), "does not start with"),
        (lambda text: text[:-9].encode(), "cut short"),
        (lambda text: text.encode("utf-16"), "UTF-8"),
        (lambda text: f"{text}\n{invitation().encode()}\n".encode(), "more than one"),
    ],
)
def test_anything_else_is_named_and_never_quoted(save, cause):
    text = invitation().encode()
    with pytest.raises(InvalidInvitation, match=cause) as error:
        Invitation.decode(save(text))
    assert text[8:40] not in str(error.value)
