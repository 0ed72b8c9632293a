"""Prints the tables of docs/performance.md: `make bench`, or `make bench ARGS="start sync"`.

Arguments such as `members=100` are options of `fleet`: see thousand/options.py.
"""

import os
import sys
import tempfile
from pathlib import Path

from muster_cli.running import run
from tests.bench import bundles, commands, inputs, queries, scale, services, start, sync, thousand
from tests.bench.meter import HEADER
from tests.bench.stage import Stage
from tests.bench.thousand.options import Options

GROUPS = {
    module.__name__.rpartition(".")[2]: module
    for module in (start, bundles, services, commands, sync, scale, queries, inputs)
} | {"fleet": thousand}


async def main(names, options):
    with tempfile.TemporaryDirectory(prefix="muster-bench-") as directory:
        stage = Stage(Path(directory))
        os.environ["KUBECONFIG"] = str(stage.planes.kubeconfig)
        try:
            for name in names:
                print(f"\n{name}\n\n{HEADER}", flush=True)
                given = [options] if GROUPS[name] is thousand else []
                async for figure in GROUPS[name].run(stage, *given):
                    print(figure.row(), flush=True)
        finally:
            await stage.processes.stop_all()


if __name__ == "__main__":
    names = [arg for arg in sys.argv[1:] if "=" not in arg]
    if unknown := set(names) - GROUPS.keys():
        sys.exit(f"no benchmark {', '.join(unknown)}. There are: {', '.join(GROUPS)}")
    try:
        options = Options.parse(arg for arg in sys.argv[1:] if "=" in arg)
    except ValueError as error:
        sys.exit(str(error))
    run(main(names or GROUPS, options))
