"""The MemberCluster reconciler and its parts."""
