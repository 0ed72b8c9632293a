"""Answers people, within their rights."""
