"""The entry point."""

import gc
import os
import signal
import sys

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main() -> None:
    # Imports make many objects and no garbage. `running.run` turns collection back on.
    gc.disable()
    # gRPC's own log lines repeat, in another format, failures that Muster reports.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # What a signal means depends on the command, so it waits until that is known.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    from muster_cli.commands.app import invoke, is_daemon

    if is_daemon(sys.argv[1:]):
        for number in _STOPS:
            if signal.getsignal(number) != signal.SIG_IGN:
                # There is nothing to tidy until `running.run` takes the signals over.
                signal.signal(number, lambda *_: os._exit(0))
    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        sys.exit(invoke(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
