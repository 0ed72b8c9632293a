"""From a search to its matches, and to the changes after them."""
