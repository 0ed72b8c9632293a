"""How Kubernetes writes names, selectors, quantities, durations and images. No I/O."""
