"""Limits and transport settings on which both ends must agree."""

from typing import NamedTuple

KIB = 1024
MIB = 1024 * KIB

# Batches stop at BATCH_BYTES but always hold one object, and etcd stores none above 1.5 MiB.
BATCH_BYTES = 256 * KIB
MESSAGE_BYTES = 4 * MIB
CONTROL_BYTES = 32 * KIB
# More than a batch of the shortest keys holds. It bounds how long one delta occupies the database.
OBJECTS_PER_MESSAGE = BATCH_BYTES // 4

OBJECTS_PER_KIND = 500_000
BYTES_PER_KIND = 1024 * MIB
MAX_CIDRS = 32

# A member keeps each parcel in a ConfigMap, which holds 1 MiB.
PARCEL_BYTES = 1_000_000
MANIFEST_DEPTH = 100
PARCEL_OBJECTS = 1000
RECEIPT_BYTES_PER_MEMBER = 16 * MIB
MAX_RESOURCES = 48
MAX_OTHER_KINDS = 32

# Members that may send snapshots at once. While others wait, each must keep up this speed, may fall
# behind it by the stall time, and must be done within the turn.
CONCURRENT_SNAPSHOTS = 32
SNAPSHOT_BYTES_PER_SECOND = 32 * KIB
SNAPSHOT_STALL_SECONDS = 10.0
SNAPSHOT_TURN_SECONDS = 300.0


class Rate(NamedTuple):
    per_second: int
    burst: int


# For each member.
CALLS = Rate(5, 50)
HEARTBEATS = Rate(20, 100)
REPORTS = Rate(500, 1000)
SUMMARIES = Rate(10, 100)
# A new state or scope, which is what makes the hub write to its API server.
NEWS = Rate(2, 100)

# The hub gives a session up after this many heartbeat periods of silence.
MISSED_HEARTBEATS = 3
DEFAULT_HEARTBEAT_SECONDS = 5.0
# The longest that an agent waits between two attempts to reach the hub.
RECONNECT_SECONDS = 5.0

# Clients ping this often, which is how they notice a hub that is frozen or cut off.
PING_MILLISECONDS = 10_000

OUT_OF_CONTACT = "is out of contact"  # The one gap that clients tell from the others.

SESSION_METADATA = "muster-session"
# With a refusal: the member has left the fleet. A hub that is being restored never says so.
DEPARTED_METADATA = "muster-departed"
# With UNAVAILABLE, which gRPC also gives for a broken connection: the hub itself has said so.
FAULT_METADATA = "muster-fault"

GRPC_OPTIONS: tuple[tuple[str, int | str], ...] = (
    ("grpc.max_receive_message_length", MESSAGE_BYTES),
    # A fixed window bounds what a stalled reader buffers; probing would grow it to megabytes.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", BATCH_BYTES),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
)
