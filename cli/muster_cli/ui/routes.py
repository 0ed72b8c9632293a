"""The views, in the order of the navigation bar."""

from muster_cli.ui.events import Feed
from muster_cli.ui.feeds import bundle, bundles, fleet, member, search, service, services

# The page at #/NAME is static/views/NAME.js, and /api/NAME feeds it.
VIEWS: dict[str, Feed] = {
    "fleet": fleet.feed,
    "member": member.feed,
    "bundles": bundles.feed,
    "bundle": bundle.feed,
    "services": services.feed,
    "service": service.feed,
    "search": search.feed,
}
