"""Unit tests, end-to-end tests and benchmarks."""
