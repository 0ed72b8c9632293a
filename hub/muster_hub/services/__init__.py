"""Multi-cluster services (KEP-1645): from members' exports to their imports."""
