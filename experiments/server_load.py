"""`boaw serve` under load: a short clip behind long ones, or mixed requests and a moved alias.

Run it in a project folder. It starts its own server, on an alias that it removes afterwards.
"""

import argparse
import base64
import io
import json
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import requests
import soundfile

import boaw_mlops
from boaw_mlops.corpus.audio import SAMPLE_RATE, decode
from boaw_mlops.tracking.connection import connect

ALIAS = "load-check"
WAV = {"Content-Type": "audio/wav"}


def point_alias(name, version):
    with connect() as store:
        store.set_registered_model_alias(name, ALIAS, version)


@contextmanager
def serving(name):
    point_alias(name, 1)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("boaw"), "serve", f"models:/{name}@{ALIAS}"]
    url = f"http://127.0.0.1:{port}"
    with TemporaryFile() as log:
        process = psutil.Popen([*command, f"--port={port}"], stderr=log, stdout=subprocess.DEVNULL)
        try:
            while not answers(f"{url}/ping"):
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(log.read().decode())
                time.sleep(0.2)
            yield SimpleNamespace(url=f"{url}/invocations", process=process)
        finally:
            process.kill()
            with connect() as store:
                store.delete_registered_model_alias(name, ALIAS)


def answers(url):
    with suppress(requests.ConnectionError):
        return requests.get(url).ok


def memory(process):
    """Linux alone keeps the peak."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    status = dict(line.split(":", 1) for line in lines)
    now, peak = (int(status[key].split()[0]) * 1024 / 1e6 for key in ("VmRSS", "VmHWM"))
    return f"{now:.0f} MB, peak {peak:.0f} MB"


def joined(clips, seconds, kind="WAV"):
    samples = np.resize(np.concatenate([decode(clip) for clip in clips]), seconds * SAMPLE_RATE)
    soundfile.write(file := io.BytesIO(), samples, SAMPLE_RATE, format=kind)
    return file.getvalue()


def behind_long_ones(name, clips):
    short, long = joined(clips, 3), joined(clips, 8 * 60)
    with serving(name) as server, ThreadPoolExecutor(8) as clients:

        def timed(body, **options):
            began = time.monotonic()
            with suppress(requests.Timeout):
                status = requests.post(server.url, body, headers=WAV, **options).status_code
                return status, round(time.monotonic() - began, 2)

        print("Idle:", memory(server.process), "- the short clip alone:", timed(short))
        waiting, shorts = [clients.submit(timed, long) for _ in range(8)], []
        while not all(each.done() for each in waiting):
            time.sleep(0.2)
            shorts.append(timed(short))
        statuses, seconds = np.transpose(shorts)
        print(f"{len(shorts)} short clips: {Counter(statuses.astype(int).tolist())}, ", end="")
        print(f"median {np.median(seconds):.2f} s, slowest {seconds.max():.2f} s")
        print("The long ones:", sorted(each.result() for each in waiting), memory(server.process))

        list(clients.map(lambda body: timed(body, timeout=1.5), [long] * 8))
        before = sum(server.process.cpu_times()[:2])
        time.sleep(10)
        after = sum(server.process.cpu_times()[:2])
        print(f"After eight clients hang up: {after - before:.1f} CPU s more")


def encodings(audio):
    """Give each way to send a recording, as arguments for `requests.post`."""
    text = base64.b64encode(audio).decode()
    bodies = {
        "audio/wav": audio,
        "application/json": json.dumps({"dataframe_records": [{"audio": text}]}),
        "text/csv": f"audio\n{text}\n",
        "application/vnd.apache.parquet": pd.DataFrame({"audio": [audio]}).to_parquet(),
    }
    typed = [{"data": body, "headers": {"Content-Type": kind}} for kind, body in bodies.items()]
    return [*typed, {"files": {"audio": audio}}]


def mixed(name, clips, total):
    recordings = [clip.read_bytes() for clip in clips] + [joined(clips, 120, "FLAC")]
    bodies, bad = list(map(encodings, recordings)), encodings(b"not audio")
    expected = {
        version: boaw_mlops.load_model(f"models:/{name}/{version}").predict(recordings)
        for version in "12"
    }

    def ask(number):
        """Of 50 requests, five are bad, one is long, and one is long and abandoned."""
        route, kind = number // 50 % len(bad), number % 50
        if number == total // 2:
            point_alias(name, 2)
        if kind % 10 == 9:
            return f"bad: {requests.post(server.url, **bad[route]).status_code}"
        row = -1 if kind in (0, 25) else number % len(clips)
        try:
            response = requests.post(
                server.url, **bodies[row][route], timeout=0.1 if kind == 25 else 99
            )
        except requests.Timeout:
            return "abandoned"
        if not response.ok:
            return f"FAILED: {response.status_code}"
        version = response.headers["X-Model-Version"]
        (answer,), wanted = response.json()["predictions"], expected[version].iloc[row]
        right = all(
            value == wanted[key] if isinstance(value, str) else abs(value - wanted[key]) < 1e-5
            for key, value in answer.items()
        )
        return f"version {version}: {'right' if right else 'WRONG'}"

    with serving(name) as server, ThreadPoolExecutor(8) as clients:
        outcomes, began = Counter(), time.monotonic()
        for numbers in np.array_split(range(total), 5):
            outcomes.update(clients.map(ask, numbers.tolist()))
            print(f"After {outcomes.total()}: {memory(server.process)}", flush=True)
        print(dict(outcomes), f"in {time.monotonic() - began:.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["behind", "mixed"])
    parser.add_argument("name", help="a registered model; for mixed, with versions 1 and 2")
    parser.add_argument("clips", type=Path, help="a folder of short audio files")
    parser.add_argument("--requests", type=int, default=1000, help="for mixed")
    options = parser.parse_args()
    clips = sorted(options.clips.iterdir())[:37]
    if options.check == "behind":
        behind_long_ones(options.name, clips)
    else:
        mixed(options.name, clips, options.requests)


if __name__ == "__main__":
    main()
