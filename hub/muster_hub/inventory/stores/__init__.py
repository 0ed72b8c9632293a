"""The two databases that can hold the inventory, behind one interface."""
