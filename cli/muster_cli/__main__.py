"""The entry point."""

import gc
import os
import sys


def main() -> None:
    # Imports make many objects and no garbage. `running.run` turns collection back on.
    gc.disable()
    # gRPC's own log lines repeat, in another format, failures that Muster reports.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from muster_cli.commands.app import invoke

    sys.exit(invoke(sys.argv[1:]))


if __name__ == "__main__":
    main()
