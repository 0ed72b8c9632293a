"""Bundles: which member gets which revision, and when."""
