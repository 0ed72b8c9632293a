"""`muster ui`: a read-only, live dashboard on loopback. See docs/dashboard.md."""
