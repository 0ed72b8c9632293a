"""The agent config: its format, and the ConfigMaps that hold it."""
