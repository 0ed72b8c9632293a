"""What tests use to set up clusters, break connections and wait for results."""
