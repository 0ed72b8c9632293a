"""The four invariants. Each check says what is wrong, in words."""
