"""A fleet under random faults, and a checker that does not take its word. See docs/soak.md."""
