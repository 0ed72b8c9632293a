"""The schema, limits and certificate names that hub, member and CLI share."""
