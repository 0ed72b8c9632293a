"""Benchmarks against real API servers. Run them with `make bench`."""
