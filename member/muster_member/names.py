"""Where the agent keeps its things on a member cluster."""

NAMESPACE = "muster-agent"
SERVICE_ACCOUNT = "muster-agent"
DEPLOYMENT = "muster-agent"

IDENTITY_SECRET = "identity"
INVITATION_SECRET = "invitation"
STANDING_CONFIG_MAP = "standing"
PAUSE_CONFIG_MAP = "paused"
SERVICES_CONFIG_MAP = "services"
"""The cluster takes part in multi-cluster services while this exists."""
LEDGER_LABEL = "muster.dev/ledger"
BUNDLE_LABEL = "muster.dev/bundle"
