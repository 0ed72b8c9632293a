"""Decides what each member is to have of a bundle, and when. No I/O."""
