"""The time from a key until the next clip plays, in Chromium, at 1,000 labels of 20,000 clips.

The clips are overlapping segments of a corpus's files. It is timed twice: just after the start,
while the clips are being found and encoded, and once all have vectors. For the second, random
vectors of the same width stand in for the encoder's, which would take a quarter of an hour.
"""

import argparse
import multiprocessing
import os
import shutil
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import requests
from common import print_table
from playwright.sync_api import sync_playwright

import boaw_mlops
from boaw_mlops.base.ports import LOOPBACK, free_port, url
from boaw_mlops.labelling import USUAL_PORT
from boaw_mlops.labelling.embedding import Embedder

CLIPS, LABELS, KEYS, SECONDS = 20_000, 1000, 40, 1.2
PRESS = """key => new Promise(done => {
    const began = performance.now();
    player.addEventListener("playing", () => done(performance.now() - began), {once: true});
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
})"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="a corpus with some hundred files")
    manifest, rows = parser.parse_args().manifest.absolute(), {}
    for title, stand_in in (("while encoding", False), ("all encoded", True)):
        with TemporaryDirectory() as scratch:
            write_tables(manifest, Path(scratch))
            with labelling(Path(scratch), stand_in) as (address, first):
                times = press_keys(address)
        rows[title] = {"first clip (s)": first, "median (ms)": np.median(times)}
        rows[title] |= {"95% (ms)": np.quantile(times, 0.95), "slowest (ms)": max(times)}
    print_table(f"{KEYS} keys, half a second apart", rows)


def write_tables(manifest, folder):
    files = pd.read_csv(manifest)
    clips = files.iloc[np.arange(CLIPS) % len(files)].reset_index(drop=True)
    starts = (1 + clips.index // len(files)) / 1000
    paths = [manifest.parent / file for file in clips["file"]]
    table = pd.DataFrame({"file": paths, "start": starts, "end": starts + SECONDS})
    table.to_csv(folder / "clips.csv", index=False)
    # Rows of a few files, since whatever overlaps a labelled clip is not offered.
    labelled = table.assign(label=clips["label"]).sort_values("file")[:LABELS]
    picked = np.where(np.arange(LABELS) % 5, "model", "random")
    labelled.assign(picked=picked).sample(frac=1, random_state=0).to_csv(
        folder / "labels.csv", index=False
    )


def serve(folder, port, stand_in):
    os.environ["BOAW_CACHE_DIR"] = str(folder)
    if stand_in:
        rng = np.random.default_rng(0)
        Embedder.vector = lambda self, samples, cache: rng.random(6 * 1536, np.float32)
    settings = boaw_mlops.load_settings(changes={"decline_unfamiliar": not stand_in})
    boaw_mlops.label(folder / "clips.csv", settings, output=folder / "labels.csv", port=port)


@contextmanager
def labelling(folder, stand_in):
    """Give the page's address, and the seconds until it had a clip."""
    address, began = url(LOOPBACK, port := free_port(USUAL_PORT)), time.monotonic()
    process = multiprocessing.get_context("spawn").Process(
        target=serve, args=(folder, port, stand_in)
    )

    def wait_for(condition):
        while process.is_alive():
            with suppress(requests.ConnectionError):
                if condition(state := requests.get(f"{address}/state").json()):
                    return state
            time.sleep(0.2)
        raise SystemExit("The server has stopped.")

    process.start()
    try:
        wait_for(lambda state: state["clip"])
        first = time.monotonic() - began
        if stand_in:
            state = wait_for(lambda s: s["curve"] and not s["progress"]["encoding"])
            print(state["progress"])
        yield address, first
    finally:
        process.kill()


def press_keys(address):
    with sync_playwright() as playwright:
        options = ["--autoplay-policy=no-user-gesture-required", "--disable-gpu"]
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=options
        ).new_page()
        page.goto(address)
        page.wait_for_function("() => player.currentTime > 0")
        times = []
        for number in range(KEYS):
            page.wait_for_timeout(500)
            times.append(page.evaluate(PRESS, "12"[number % 2]))
        return times


if __name__ == "__main__":
    main()
