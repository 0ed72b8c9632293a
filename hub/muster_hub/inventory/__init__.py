"""What the members hold: a cache on disk, and the queries on it."""
