"""Live audio through `boaw serve` and `boaw predict`: equal rows, delay, load and memory.

    python experiments/live.py MODEL MANIFEST [--boaw PROGRAM] [--parts ready equal load memory]

A stream is the manifest's test clips in a random order, with pauses of 0.5 to 1.5 s and faint
noise. `--boaw` names another installation, such as that of an exported model.
"""

import argparse
import asyncio
import io
import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pandas as pd
import psutil
import soundfile
import soxr
from websockets.asyncio.client import connect

import boaw_mlops

RATE = 48_000
"""That of a browser's microphone, so that the server must resample."""
PACKET_SECONDS = 0.1
_MARGIN = 0.16
"""A row ends at least this long after its sound, unless more sound follows."""


def speech(clips, seconds, seed):
    rng, parts = np.random.default_rng(seed), []
    while sum(map(len, parts)) < seconds * RATE:
        parts += [np.zeros(round(rng.uniform(0.5, 1.5) * RATE)), clips[rng.integers(len(clips))]]
    samples = np.concatenate([*parts, np.zeros(2 * RATE)])
    return (30_000 * samples + rng.normal(0, 10, len(samples))).clip(-32768, 32767).astype("<i2")


def as_wav(samples):
    soundfile.write(file := io.BytesIO(), samples, RATE, format="WAV")
    return file.getvalue()


@contextmanager
def server(options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [options.boaw, "serve", options.model, f"--port={port}", "--streams=1000"]
    process = psutil.Popen(command, stderr=subprocess.DEVNULL)
    try:
        while process.poll() is None:
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/ping"):
                break
            time.sleep(0.05)
        yield f"ws://127.0.0.1:{port}/live?rate={RATE}", process
    finally:
        process.terminate()
        process.wait()


async def stream(url, packets, *, paced):
    """Give the rows, with the seconds from the end of their sound to their arrival."""
    async with connect(url, proxy=None, ping_interval=None) as link:
        began = time.monotonic()

        async def send():
            for number, packet in enumerate(packets, 1):
                await asyncio.sleep(paced * (began + number * PACKET_SECONDS - time.monotonic()))
                await link.send(packet)
            await link.send("end")

        sending = asyncio.create_task(send())
        rows = [json.loads(text) | {"came": time.monotonic() - began} async for text in link]
        await sending
    table = pd.DataFrame(rows)
    return table.assign(delay=table.pop("came") - table["end"] + _MARGIN)


def in_packets(samples, seconds=PACKET_SECONDS):
    size = round(seconds * RATE)
    return (samples[at : at + size].tobytes() for at in range(0, len(samples), size))


def cpu(process):
    return sum(process.cpu_times()[:2])


def ready(options, clips):
    seconds = []
    for _ in range(5):
        with server(options) as (_, process):
            seconds.append(cpu(process))
    print(f"Ready after {np.median(seconds):.2f} CPU s (median of 5)")


def equal(options, clips):
    samples, rng = speech(clips, 120, 0), np.random.default_rng(0)
    expected = boaw_mlops.predict(options.model, as_wav(samples), timeline=True).iloc[:, 1:]
    command = [options.boaw, "predict", options.model, "-", "--timeline"]
    printed = subprocess.run(command, input=as_wav(samples), stdout=subprocess.PIPE, check=True)
    found = {"a pipe": pd.read_csv(io.BytesIO(printed.stdout))}
    with server(options) as (url, _):
        for size in 333, 9600, 500_000:
            cuts = np.sort(rng.integers(samples.nbytes, size=samples.nbytes // size * 3))
            packets = map(bytes, np.split(samples.view(np.uint8), cuts))
            found[f"packets of about {size // 3} bytes"] = asyncio.run(
                stream(url, packets, paced=False)
            )
    numbers = expected.select_dtypes("number").columns
    for way, rows in found.items():
        assert rows[["start", "end", "status"]].equals(expected[["start", "end", "status"]])
        gap = (rows[numbers] - expected[numbers]).abs().max(axis=None)
        print(f"Through {way}: the file's {len(rows)} rows, with numbers within {gap:.0e}")


def load(options, clips):
    async def together(url, recordings):
        async def late(samples, seconds):
            await asyncio.sleep(seconds)
            return await stream(url, in_packets(samples), paced=True)

        return await asyncio.gather(*map(late, recordings, np.linspace(0, 2, len(recordings))))

    with server(options) as (url, process):
        for count in options.streams:
            recordings = [speech(clips, options.seconds, seed) for seed in range(count)]
            before = cpu(process)
            delays = pd.concat(asyncio.run(together(url, recordings)))["delay"]
            cores = (cpu(process) - before) * count * RATE / sum(map(len, recordings))
            print(
                f"{count} streams, {len(delays)} rows: a median delay of {delays.median():.2f} s, "
                f"at most {delays.max():.2f} s; the server keeps {cores:.2f} cores busy"
            )


def memory(options, clips):
    """An hour, as fast as it is taken. No two passes are alike, so that nothing is recognised."""

    def hour(process, sizes):
        for minute in range(60):
            yield from in_packets(speech(clips, 58, minute), 1)
            sizes.append(process.memory_info().rss / 1e6)

    def show(way, sizes):
        marks = ", ".join(f"{sizes[minute - 1]:.0f}" for minute in (10, 20, 40, 60))
        print(f"{way}: {marks} MB after 10, 20, 40 and 60 minutes of audio")

    with server(options) as (url, process):
        asyncio.run(stream(url, hour(process, sizes := []), paced=False))
        show("The server", sizes)
    command = [options.boaw, "predict", options.model, "-", "--timeline"]
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        process.stdin.write(as_wav(np.zeros(0))[:40] + b"\xff" * 4)
        process.stdin.writelines(hour(process, sizes := []))
        process.stdin.close()
        show("The pipe", sizes)


def main():
    parts = {part.__name__: part for part in (ready, equal, load, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--boaw", default=Path(sys.executable).with_name("boaw"))
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--streams", nargs="+", type=int, default=[1, 20, 40])
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    files = pd.read_csv(options.manifest).query("split == 'test'")["file"]
    read = (soundfile.read(options.manifest.parent / file) for file in files)
    clips = [soxr.resample(samples, rate, RATE) for samples, rate in read]
    for name in options.parts:
        parts[name](options, clips)


if __name__ == "__main__":
    main()
