"""Objects as a kubectl user expects to see them: tables, JSON and YAML."""
