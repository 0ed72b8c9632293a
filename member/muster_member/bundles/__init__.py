"""Keeps what bundles deliver."""
