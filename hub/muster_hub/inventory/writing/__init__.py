"""From members' edits to committed rows."""
