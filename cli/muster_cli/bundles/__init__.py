"""`muster bundle`."""
