"""The hub agent: grants members access and keeps their inventory."""
