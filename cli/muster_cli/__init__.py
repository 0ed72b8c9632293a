"""The `muster` command, and the local fleet behind `muster demo`."""
