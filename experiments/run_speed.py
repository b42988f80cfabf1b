"""Time whole commands and served clips against their yardsticks. Needs an idle machine.

A run starts with new stores and an empty cache, but with Numba's code compiled. Each run is done
once, however many figures need it. The yardstick of `classic` and `default` needs the opensmile
extra.
"""

import argparse
import base64
import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
import psutil
from common import print_table

import boaw_mlops
from boaw_mlops.base.workers import one_blas_thread
from boaw_mlops.corpus.audio import SAMPLE_RATE, decode, to_wav

BIN = Path(sys.executable).parent
STORES = ("MLFLOW_TRACKING_URI", "BOAW_OPTUNA_STORAGE")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in STORES} | {
    "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}
SERVERS = {
    "boaw serve": ["boaw", "serve"],
    "mlflow models serve": ["mlflow", "models", "serve", "--env-manager", "local", "-m"],
}
N_REQUESTS = 30

OPENSMILE = """
import sys, pathlib, opensmile, pandas
manifest = pathlib.Path(sys.argv[1])
files = [str(manifest.parent / file) for file in pandas.read_csv(manifest)["file"]]
smile = opensmile.Smile(opensmile.FeatureSet.ComParE_2016, opensmile.FeatureLevel.Functionals)
assert smile.process_files(files).shape == (len(files), 6373)
"""


def timed(command, folder):
    """Give a command's seconds, a note of its CPU time and peak memory, and its output."""
    folder.mkdir(exist_ok=True)
    environment = ENVIRONMENT | {"BOAW_CACHE_DIR": str(folder / "cache")}
    start, peak, before = time.perf_counter(), 0, sum(os.times()[2:4])
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as process:
        parent = psutil.Process(process.pid)
        while process.returncode is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(p.memory_info().rss for p in [parent, *parent.children()]))
            with suppress(subprocess.TimeoutExpired):
                output, _ = process.communicate(timeout=0.25)
    assert process.returncode == 0, command
    note = f"{sum(os.times()[2:4]) - before:.0f} CPU s, {peak / 1e9:.2f} GB"
    return time.perf_counter() - start, note, output


@contextmanager
def served(command):
    """Give the server's URL for requests, and its processes."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen(command, env=ENVIRONMENT, process_group=0, **quiet) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/ping"):
                    break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/invocations", [server, *server.children(recursive=True)]
        finally:
            os.killpg(server.pid, signal.SIGTERM)


def in_turns(works, processes):
    """Give each work's median milliseconds, and its mean CPU milliseconds in these processes."""

    def clocks():
        return np.array([time.perf_counter(), sum(sum(p.cpu_times()[:2]) for p in processes)])

    def spent(work):
        start = clocks()
        work()
        return 1000 * (clocks() - start)

    turns = np.array([list(map(spent, works)) for _ in range(5 + N_REQUESTS)])[5:]
    return np.median(turns[..., 0], axis=0), turns[..., 1].mean(axis=0)


def ratio(ours, yardstick, unit="s", note=""):
    return {
        "measured": f"{ours:.1f} {unit}",
        "yardstick": f"{yardstick:.1f} {unit}",
        "ratio": f"{ours / yardstick:.2f}",
        "note": note,
    }


@dataclass
class Bench:
    """Each of the `FIGURES` is a method that gives rows of the table."""

    options: argparse.Namespace
    scratch: Path
    runs: dict = field(default_factory=dict)

    def classic(self):
        return self._against_opensmile("classic")

    def default(self):
        return self._against_opensmile("default")

    def relabelled(self):
        column = f"--label-column={self.options.other_labels}"
        for preset in self.options.presets:
            cold, _, _ = self._run(preset)
            warm, _, _ = timed([*self._command(preset, 2), column], self._folder(preset, 2))
            yield f"{preset}: other labels on a warm cache, against the cold run", ratio(warm, cold)

    def nested(self):
        command = [*self._command("default", 2), f"--outer-folds={self.options.outer_folds}"]
        plain, _, _ = self._run("default")
        seconds, note, _ = timed(command, self.scratch / "nested")
        yield "default: with outer folds, against without", ratio(seconds, plain, note=note)

    def jobs(self):
        for preset in self.options.presets:
            (one, _, result), (two, _, other) = self._run(preset, jobs=1), self._run(preset)
            assert json.loads(result)["streams"] == json.loads(other)["streams"]
            yield f"{preset}: one core, against two", ratio(one, two)

    def serving(self):
        folder = self.options.model or self._exported()
        model = boaw_mlops.load_model(folder)
        encoder = max(model.frontends.values(), key=lambda each: each.n_blocks)
        first = self.options.manifest.parent / pd.read_csv(self.options.manifest)["file"][0]
        speech = model.preparation.apply(decode(first))  # Pauses would shorten our side's work.
        samples = np.resize(speech, 3 * SAMPLE_RATE)
        clip = to_wav(samples)

        def against_encoder(work, processes=()):
            with one_blas_thread:
                works = work, partial(encoder.extract, samples)
                wall, cpu = in_turns(works, [psutil.Process(), *processes])
            return ratio(*wall, "ms", f"{cpu[0] / cpu[1]:.2f} in CPU time, with the client's")

        yield "Model.predict, against the encoder", against_encoder(partial(model.predict, clip))
        body = json.dumps({"dataframe_records": [{"audio": base64.b64encode(clip).decode()}]})
        for name, command in SERVERS.items():
            with served([*command, str(folder)]) as (url, processes):
                row = against_encoder(partial(_post, url, body.encode()), processes)
            yield f"{name}, against the encoder", row

    def start(self):
        commands = (["boaw", "--help"], [sys.executable, "-c", "import mlflow"])
        medians = (statistics.median(timed(c, self.scratch)[0] for _ in range(5)) for c in commands)
        yield "boaw --help, against importing MLflow", ratio(*(1000 * m for m in medians), "ms")

    def _against_opensmile(self, preset):
        seconds, note, _ = self._run(preset)
        yield f"{preset}, against openSMILE", ratio(seconds, self._smile, note=note)

    @cached_property
    def _smile(self):
        return timed([sys.executable, "-c", OPENSMILE, self.options.manifest], self.scratch)[0]

    def _run(self, preset, jobs=2):
        if not self.runs:
            timed(["boaw", "demo"], self.scratch / "warm-up")
        if (preset, jobs) not in self.runs:
            self.runs[preset, jobs] = timed(self._command(preset, jobs), self._folder(preset, jobs))
        return self.runs[preset, jobs]

    def _command(self, preset, jobs):
        options = [f"--preset={preset}", f"--jobs={jobs}", "--json"]
        return ["boaw", "run", self.options.manifest, *options, *self.options.flags]

    def _folder(self, preset, jobs):
        return self.scratch / f"{preset}-{jobs}"

    def _exported(self):
        uri, folder = json.loads(self._run("default")[2])["model_uri"], self.scratch / "model"
        timed(["boaw", "export", uri, folder], self._folder("default", 2))
        return folder


def _post(url, body):
    with urlopen(Request(url, body, {"Content-Type": "application/json"})) as response:
        response.read()


FIGURES = ("classic", "default", "relabelled", "nested", "jobs", "serving", "start")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=lambda text: Path(text).absolute())
    parser.add_argument("--only", nargs="+", choices=FIGURES, default=FIGURES)
    parser.add_argument(
        "--presets", nargs="+", default=["classic", "default"], help="for `relabelled` and `jobs`"
    )
    parser.add_argument("--other-labels", metavar="COLUMN", help="for `relabelled`")
    parser.add_argument("--outer-folds", type=int, default=10, help="for `nested`")
    parser.add_argument("--flags", type=str.split, default=[], help="more flags for `boaw run`")
    parser.add_argument("--model", type=Path, help="for `serving`: a folder, in place of a new run")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the runs")
    options, rows = parser.parse_args(), {}
    if "relabelled" in options.only and not options.other_labels:
        parser.error("`relabelled` needs --other-labels, a second column of labels")
    with TemporaryDirectory() as scratch:
        bench = Bench(options, (options.keep or Path(scratch)).absolute())
        bench.scratch.mkdir(exist_ok=not options.keep)
        for figure in options.only:
            for name, row in getattr(bench, figure)():
                print(name, *row.values(), sep="\t", file=sys.stderr, flush=True)
                rows[name] = row
    print_table(options.manifest.parent.name, rows)


if __name__ == "__main__":
    main()
