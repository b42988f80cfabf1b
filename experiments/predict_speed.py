"""CPU time of a whole `boaw predict` for one clip, for this code and for other checkouts.

Every run starts with an empty feature cache, but with bytecode and Numba's code compiled.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

RUNS = 5
PROGRAMS = {
    "boaw predict": "from boaw_mlops.cli import main; main()",
    "boaw_mlops.predict": "import sys, boaw_mlops; boaw_mlops.predict(*sys.argv[2:])",
}


def cpu_seconds(program, checkout, model, clip, compiled):
    """Give the user and system time of the process, with all its threads."""
    with TemporaryDirectory() as cache:
        environment = os.environ | {
            "PYTHONPATH": str(checkout),
            "BOAW_CACHE_DIR": cache,
            "NUMBA_CACHE_DIR": compiled,
            "PYTHONPYCACHEPREFIX": compiled,
            "PYTHONDONTWRITEBYTECODE": "",
            "MLFLOW_DISABLE_TELEMETRY": "true",
        }
        command = [sys.executable, "-P", "-c", program, "predict", model, clip]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model folder")
    parser.add_argument("clip", help="an audio file")
    parser.add_argument("--against", type=Path, nargs="+", default=[], help="other checkouts")
    options = parser.parse_args()
    checkouts = [Path(__file__).parents[1], *options.against]
    with TemporaryDirectory() as compiled:
        for checkout, (name, program) in product(checkouts, PROGRAMS.items()):
            arguments = program, checkout.resolve(), options.model, options.clip, compiled
            _, *warm = (cpu_seconds(*arguments) for _ in range(1 + RUNS))
            print(f"{name:20}{statistics.median(warm):6.2f} CPU s  {checkout}", flush=True)


if __name__ == "__main__":
    main()
