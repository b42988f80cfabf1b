"""Retake docs/runs.png, the table of jobs, from the store in the working directory."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import requests
from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).parents[1] / "docs/runs.png"


def photograph(link):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.goto(link)
        cells = page.locator('[role=gridcell][col-id="tags.`N`"]')
        cells.first.wait_for(timeout=120_000)
        table, boxes = (
            page.locator(".ag-root").bounding_box(),
            [c.bounding_box() for c in cells.all()],
        )
        last = max(boxes, key=lambda box: box["y"])
        width, height = (
            last["x"] + last["width"] - table["x"],
            last["y"] + last["height"] - table["y"],
        )
        page.screenshot(path=PICTURE, clip=table | {"width": width, "height": height})


if __name__ == "__main__":
    command = [Path(sys.executable).with_name("boaw"), "ui"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = server.stdout.readline().strip()
            while server.poll() is None:
                try:
                    requests.get(link, timeout=60)
                except requests.ConnectionError:
                    time.sleep(1)
                else:
                    photograph(link)
                    break
        finally:
            server.terminate()
