"""How replicas that share a database come to know each other's sessions."""
