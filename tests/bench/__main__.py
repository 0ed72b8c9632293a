"""Prints the tables of docs/performance.md: `make bench`, or `make bench ARGS="start sync"`."""

import os
import sys
import tempfile
from pathlib import Path

from muster_cli.running import run
from tests.bench import bundles, commands, queries, scale, services, start, sync
from tests.bench.meter import HEADER
from tests.bench.stage import Stage

GROUPS = {
    module.__name__.rpartition(".")[2]: module
    for module in (start, bundles, services, commands, sync, scale, queries)
}


async def main(names):
    with tempfile.TemporaryDirectory(prefix="muster-bench-") as directory:
        stage = Stage(Path(directory))
        os.environ["KUBECONFIG"] = str(stage.planes.kubeconfig)
        try:
            for name in names:
                print(f"\n{name}\n\n{HEADER}", flush=True)
                async for figure in GROUPS[name].run(stage):
                    print(figure.row(), flush=True)
        finally:
            await stage.processes.stop_all()


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - GROUPS.keys():
        sys.exit(f"no benchmark {', '.join(unknown)}. There are: {', '.join(GROUPS)}")
    run(main(sys.argv[1:] or GROUPS))
