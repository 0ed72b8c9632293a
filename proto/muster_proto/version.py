"""The release, and the protocol that it speaks."""

VERSION = "0.1.0"

# Hubs are upgraded first, so a hub accepts agents from OLDEST_PROTOCOL up to its own.
PROTOCOL = 1
OLDEST_PROTOCOL = 1
