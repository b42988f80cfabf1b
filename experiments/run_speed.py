"""Time whole commands against their yardsticks. Needs the opensmile extra and an idle machine.

Every run starts with empty stores and an empty feature cache, but with Numba's code compiled.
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
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import requests
from common import print_table

BIN = Path(sys.executable).parent
STORES = ("MLFLOW_TRACKING_URI", "BOAW_OPTUNA_STORAGE")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in STORES} | {
    "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}

OPENSMILE = """
import sys, pathlib, opensmile, pandas
manifest = pathlib.Path(sys.argv[1])
files = [str(manifest.parent / file) for file in pandas.read_csv(manifest)["file"]]
smile = opensmile.Smile(opensmile.FeatureSet.ComParE_2016, opensmile.FeatureLevel.Functionals)
assert smile.process_files(files).shape == (len(files), 6373)
"""

# Every 5 ms, note whether the main thread is inside tracking, MLflow, Optuna or SQLAlchemy.
SAMPLED_RUN = """
import atexit, collections, json, re, sys, threading, time, traceback
from boaw_mlops.cli import main
seconds, thread = collections.Counter(), threading.get_ident()
def sample():
    last = time.perf_counter()
    while True:
        time.sleep(0.005)
        stack = traceback.walk_stack(sys._current_frames()[thread])
        modules = " ".join(frame.f_globals.get("__name__", "") for frame, _ in stack)
        now, kind = time.perf_counter(), "import" if "importlib._b" in modules else "calls"
        kind = "new stores" if "boaw_mlops.base.sqlite" in modules else kind
        inside = re.search("mlflow|optuna|sqlalchemy|boaw_mlops.tracking", modules)
        seconds[kind if inside else "other"] += now - last
        last = now
threading.Thread(target=sample, daemon=True).start()
atexit.register(lambda: open("samples.json", "w").write(json.dumps(seconds)))
main()
"""

IDLE_MODEL = """
import mlflow, pandas
class Idle(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        return ["label"]
signature = mlflow.models.infer_signature(pandas.DataFrame({"audio": [b""]}), ["label"])
mlflow.pyfunc.save_model("idle", python_model=Idle(), signature=signature, pip_requirements=[])
"""


def timed(command, folder):
    """Give a command's seconds, peak memory in GB and output."""
    folder.mkdir(exist_ok=True)
    environment = ENVIRONMENT | {"BOAW_CACHE_DIR": str(folder / "cache")}
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, output


@contextmanager
def served(model, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["mlflow", "models", "serve", "-m", model, "-p", str(port), "--env-manager", "local"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, process_group=0, **quiet) as server:
        try:
            for _ in range(300):
                with suppress(requests.ConnectionError):
                    requests.get(f"http://127.0.0.1:{port}/ping")
                    break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/invocations"
        finally:
            os.killpg(server.pid, signal.SIGTERM)


def latency_ms(model, folder, manifest):
    from boaw_mlops.corpus.audio import SAMPLE_RATE, decode, to_wav

    speech = decode(sorted(manifest.parent.glob("*/*.*"))[0])
    clip = base64.b64encode(to_wav(np.resize(speech, 3 * SAMPLE_RATE))).decode()
    times = []
    with served(model, folder) as url:
        for _ in range(120):
            start = time.perf_counter()
            requests.post(url, json={"dataframe_records": [{"audio": clip}]}).raise_for_status()
            times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[20:])


def measure(manifest, preset, scratch):
    run = ["run", str(manifest), "--preset", preset, "--json"]
    timed(["boaw", "demo"], scratch / "warm-up")
    two, memory, output = timed(["boaw", *run, "--jobs", "2"], scratch / "two")
    one, _, other = timed(["boaw", *run, "--jobs", "1"], scratch / "one")
    assert json.loads(output)["streams"] == json.loads(other)["streams"]
    smile, _, _ = timed([sys.executable, "-c", OPENSMILE, str(manifest)], scratch)
    yield f"{preset} run, two threads", f"{two:.1f} s, {memory:.2f} GB"
    yield "openSMILE extracting ComParE", f"{smile:.1f} s, {smile / two:.2f} times as long"
    yield f"{preset} run, one thread", f"{one:.1f} s, {one / two:.2f} times as long"

    timed([sys.executable, "-c", SAMPLED_RUN, *run, "--jobs", "2"], scratch / "sampled")
    seconds = json.loads((scratch / "sampled" / "samples.json").read_text())
    yield "tracking and Optuna", f"{1 - seconds['other'] / sum(seconds.values()):.1%}"
    for part in ("calls", "new stores", "import"):
        yield f"of which {part}", f"{seconds[part] / sum(seconds.values()):.1%}"

    timed([sys.executable, "-c", IDLE_MODEL], scratch / "two")
    ours = latency_ms(json.loads(output)["model_uri"], scratch / "two", manifest)
    idle = latency_ms("idle", scratch / "two", manifest)
    yield "served, one 3 s clip", f"{ours:.1f} ms, {ours - idle:.1f} more than an idle model"

    commands = (["boaw", "--help"], [sys.executable, "-c", "import mlflow"])
    usage, mlflow = (statistics.median(timed(c, scratch)[0] for _ in range(5)) for c in commands)
    yield "boaw --help", f"{usage:.2f} s, {usage / mlflow:.2f} of importing MLflow"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--preset", default="default")
    arguments = parser.parse_args()
    manifest = arguments.manifest.absolute()
    with TemporaryDirectory() as scratch:
        figures = measure(manifest, arguments.preset, Path(scratch))
        rows = {name: {"measured": value} for name, value in figures}
    print_table(str(manifest.parent.name), rows)


if __name__ == "__main__":
    main()
