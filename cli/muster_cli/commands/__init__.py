"""The command line. These modules import only what `--help` needs, and the rest on use."""
