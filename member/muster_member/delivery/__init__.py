"""Applies what the hub sends, and keeps it so."""
