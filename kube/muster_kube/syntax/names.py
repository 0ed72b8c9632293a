"""What Kubernetes accepts as a name, a label key and a label value."""

import re

_DNS_PART = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DNS_LABEL = re.compile(_DNS_PART)
_DNS_SUBDOMAIN = re.compile(rf"{_DNS_PART}(?:\.{_DNS_PART})*")
_WORD = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_WORD_FORM = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


def is_dns_label(text: str) -> bool:
    return len(text) <= 63 and _DNS_LABEL.fullmatch(text) is not None


def is_dns_subdomain(text: str) -> bool:
    """As in Kubernetes, only the whole has a limit: one part may pass 63 characters."""
    return len(text) <= 253 and _DNS_SUBDOMAIN.fullmatch(text) is not None


def check_label(key: str, value: str) -> None:
    """Raises ValueError, naming the valid form, for a label that an API server would refuse."""
    prefix, slash, name = key.rpartition("/")
    if slash and not is_dns_subdomain(prefix):
        raise ValueError(
            f"{key!r} is not a label key: before the '/' comes a lowercase DNS name,"
            " as in example.com/tier"
        )
    if not _WORD.fullmatch(name):
        raise ValueError(f"{key!r} is not a label key: use {_WORD_FORM}")
    if value and not _WORD.fullmatch(value):
        raise ValueError(f"{value!r} is not a label value: use {_WORD_FORM}")
