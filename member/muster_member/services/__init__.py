"""Multi-cluster services (KEP-1645): this cluster's imports, and the status of its exports."""
