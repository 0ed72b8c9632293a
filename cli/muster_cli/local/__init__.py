"""Real Kubernetes control planes on this machine's loopback, for the demo and the tests."""
